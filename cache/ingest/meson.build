ingest_dep = declare_dependency(
  link_with: static_library(
    'ingest',
    'after_commit.c',
    'after_policy.c',
    'claim_rename.c',
    'claims.c',
    'dependents.c',
    'eager.c',
    dependencies: runtime_dep,
  ),
  dependencies: runtime_dep,
)
