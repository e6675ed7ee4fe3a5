harness_dep = declare_dependency(
  link_with: static_library('harness', 'harness.c', dependencies: rules_dep),
  dependencies: rules_dep,
)

test_seeds = executable(
  'test_seeds',
  'test_seeds.c',
  c_args: '-DSEEDS="@0@"'.format(meson.current_source_dir() / 'seeds'),
  dependencies: [harness_dep, support_dep],
)
test('fuzz-seeds', test_seeds, timeout: 120)

# These are linked into executables only in the build that scripts/fuzz configures.
foreach file : ['dependencies.dat', 'problem_files.dat', 'Drakefile']
  name = 'fuzz-' + file.split('.')[0]
  target = static_library(name, 'target.c', c_args: '-DFUZZED_FILE="@0@"'.format(file), dependencies: harness_dep)
  if '-fsanitize=fuzzer-no-link' in get_option('c_args')
    executable(name, link_whole: target, link_args: '-fsanitize=fuzzer', dependencies: harness_dep)
  endif
endforeach
