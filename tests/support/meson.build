support_lib = static_library(
  'support',
  'main.c',
  'project.c',
  'sandbox.c',
  'scenario.c',
  'shell.c',
  c_args: [
    '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
    '-DBUILD_ROOT="@0@"'.format(meson.project_build_root()),
  ],
  include_directories: top,
  dependencies: [check, glib],
)

support_dep = declare_dependency(
  link_with: support_lib,
  include_directories: top,
  dependencies: [check, glib],
)
