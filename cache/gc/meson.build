gc_dep = declare_dependency(
  link_with: static_library(
    'gc',
    'collector.c',
    'eviction_policy.c',
    'gc_scheduler.c',
    'purged_types.c',
    dependencies: runtime_dep,
  ),
  dependencies: runtime_dep,
)
