engine_dep = declare_dependency(
  link_with: static_library(
    'engine',
    'engine.c',
    'startup.c',
    dependencies: [command_dep, ingest_dep, vfs_dep],
  ),
  dependencies: [command_dep, ingest_dep, vfs_dep],
)
