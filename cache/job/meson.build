job_dep = declare_dependency(
  link_with: static_library(
    'job',
    'input_cache.c',
    'job.c',
    'job_context.c',
    'job_table.c',
    'objects.c',
    'output_directory.c',
    'parents.c',
    'path_leak.c',
    'path_lock.c',
    'real_paths.c',
    'retained_sources.c',
    'safe_replace.c',
    dependencies: [run_dep, store_dep],
  ),
  dependencies: [run_dep, store_dep],
)
