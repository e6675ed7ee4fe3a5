vfs_dep = declare_dependency(
  link_with: static_library(
    'vfs',
    'directory.c',
    'members.c',
    'problems.c',
    'read_ahead.c',
    'read_request.c',
    'sidecars.c',
    'vfs.c',
    dependencies: runtime_dep,
  ),
  dependencies: runtime_dep,
)
