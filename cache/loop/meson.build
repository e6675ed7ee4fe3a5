loop_dep = declare_dependency(
  link_with: static_library(
    'loop',
    'loop.c',
    'thread_pool.c',
    include_directories: top,
    dependencies: [glib, threads],
  ),
  include_directories: top,
  dependencies: [glib, threads],
)
