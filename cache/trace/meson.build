tracer_image = custom_target(
  input: tracer,
  output: 'tracer_image.inc',
  command: ['cp', '@INPUT@', '@OUTPUT@'],
)

trace_dep = declare_dependency(
  link_with: static_library(
    'trace',
    'digest_cache.c',
    'links.c',
    'named_files.c',
    'observation.c',
    'report.c',
    'trace_file.c',
    'variables.c',
    tracer_image,
    path_class_source,
    c_args: '--embed-dir=' + meson.project_build_root(),
    dependencies: [base_dep, rules_dep],
  ),
  dependencies: [base_dep, rules_dep],
)
