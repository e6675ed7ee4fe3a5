run_fixture_dep = declare_dependency(
  link_with: static_library('run-fixture', 'run_fixture.c', dependencies: [support_dep, run_dep]),
  dependencies: [support_dep, run_dep],
)

test(
  'run',
  executable(
    'test-run',
    'direct_exec.c',
    'nested_code.c',
    'pipelines.c',
    'placeholders.c',
    'processes.c',
    'lexer.c',
    dependencies: run_fixture_dep,
  ),
  timeout: 300,
)
