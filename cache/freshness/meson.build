freshness_dep = declare_dependency(
  link_with: static_library(
    'freshness',
    'action_key.c',
    'evaluator.c',
    'failures.c',
    'freshness.c',
    'input_diff.c',
    'input_states.c',
    'kept_result.c',
    'only_copy.c',
    'recoverability.c',
    'revalidate.c',
    'siblings.c',
    'version.c',
    dependencies: resolve_dep,
  ),
  dependencies: resolve_dep,
)
