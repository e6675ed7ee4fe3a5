runtime_dep = declare_dependency(
  link_with: static_library(
    'runtime',
    'accessors.c',
    'deferred_jobs.c',
    'operation.c',
    'path_map.c',
    'rule_loader.c',
    'runtime.c',
    'selection.c',
    'selection_scope.c',
    'target.c',
    dependencies: schedule_dep,
  ),
  dependencies: schedule_dep,
)
