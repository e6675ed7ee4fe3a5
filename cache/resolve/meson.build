resolve_dep = declare_dependency(
  link_with: static_library(
    'resolve',
    'action.c',
    'binding_key.c',
    'candidate_generator.c',
    'candidate_index.c',
    'parameters.c',
    'parent_matcher.c',
    'purge.c',
    'recurring_window.c',
    'resolver.c',
    'retention.c',
    'source_age.c',
    'year_range.c',
    dependencies: [graph_dep, job_dep],
  ),
  dependencies: [graph_dep, job_dep],
)
