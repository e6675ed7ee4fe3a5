slurm_tests = {
  'slurm': ['executor.c', 'commands.c'],
  'slurm-controller': ['controller.c'],
  'slurm-tracing': ['tracing.c'],
  'slurm-time-limit': ['time_limit.c'],
}
foreach name, sources : slurm_tests
  test(
    name,
    find_program('isolated'),
    args: executable(
      'test-' + name,
      sources,
      'cluster.c',
      c_args: '-DCLUSTER_SCRIPT="@0@"'.format(meson.current_source_dir() / 'cluster'),
      dependencies: run_fixture_dep,
    ),
    depends: derivefs,
    priority: 10,
    timeout: 600,
  )
endforeach
