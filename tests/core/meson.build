test(
  'core',
  executable(
    'test-core',
    'freshness.c',
    'input_diff.c',
    'recoverability.c',
    'scheduling.c',
    'source_age.c',
    link_with: engine_fixture_lib,
    dependencies: [support_dep, engine_dep],
  ),
  timeout: 300,
)
