command_dep = declare_dependency(
  link_with: static_library(
    'command',
    'adopt.c',
    'build.c',
    'command.c',
    'compress.c',
    'compress_replace.c',
    'export.c',
    'export_record.c',
    'forget.c',
    'gc.c',
    'goals.c',
    'plan.c',
    'verify.c',
    dependencies: [gc_dep, query_dep],
  ),
  dependencies: [gc_dep, query_dep],
)
