schedule_dep = declare_dependency(
  link_with: static_library(
    'schedule',
    'execution_limits.c',
    'goal_set.c',
    'import.c',
    'job_commit.c',
    'job_spec.c',
    'scheduler.c',
    'source_wait.c',
    'split.c',
    'task.c',
    'task_step.c',
    dependencies: freshness_dep,
  ),
  dependencies: freshness_dep,
)
