test(
  'job',
  executable(
    'test-job',
    'consuming.c',
    'in_place.c',
    'staged.c',
    'job_fixture.c',
    dependencies: [store_fixture_dep, job_dep],
  ),
  timeout: 300,
)

test(
  'job-real_paths',
  executable('test-real-paths', 'real_paths.c', dependencies: support_dep),
  suite: 'mount',
  depends: derivefs,
  timeout: 300,
)
