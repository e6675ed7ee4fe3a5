rule_fixture_dep = declare_dependency(
  link_with: static_library('rule_fixture', 'rule_fixture.c', dependencies: [rules_dep, support_dep]),
  dependencies: [rules_dep, support_dep],
  compile_args: '-DDOCS="@0@"'.format(meson.project_source_root() / 'docs'),
)

foreach name : ['calendar', 'patterns', 'dates', 'names', 'lint', 'dependency_file', 'drakefile', 'problems', 'diagnostics', 'limits', 'manual']
  test(
    'rules-' + name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: rule_fixture_dep),
    depends: name == 'manual' ? [derivefs] : [],
    timeout: 300,
  )
endforeach
