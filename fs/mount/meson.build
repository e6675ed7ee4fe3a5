mount_dep = declare_dependency(
  link_with: static_library(
    'mount',
    'callers.c',
    'deferred_reply.c',
    'directories.c',
    'estale_retry.c',
    'inodes.c',
    'lister_arguments.c',
    'lookup.c',
    'open.c',
    'read.c',
    'request_loop.c',
    'session.c',
    include_directories: top,
    dependencies: [engine_dep, fuse, threads],
  ),
  dependencies: [engine_dep, fuse, threads],
)
