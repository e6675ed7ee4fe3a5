# derivefs embeds this executable. A sanitizer's runtime cannot run inside a tracer.
tracer = executable(
  'derivefs-tracer',
  'access.c',
  'main.c',
  'path_class.c',
  'program.c',
  'proxy.c',
  'scratch_lock.c',
  'system_calls.c',
  'trace_file.c',
  include_directories: top,
  link_args: '-s',
  override_options: ['b_sanitize=none', 'b_coverage=false'],
)

path_class_source = files('path_class.c')
