query_dep = declare_dependency(
  link_with: static_library(
    'query',
    'discovered_inputs.c',
    'empty_rule.c',
    'explain.c',
    'health.c',
    'job_list.c',
    'missing_parents.c',
    'near_misses.c',
    'object_state.c',
    'status.c',
    dependencies: runtime_dep,
  ),
  dependencies: runtime_dep,
)
