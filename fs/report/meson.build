report_dep = declare_dependency(
  link_with: static_library(
    'report',
    'calendar.c',
    'coverage.c',
    'dot.c',
    'escape.c',
    'html.c',
    'json.c',
    'status.c',
    'svg.c',
    'text_reports.c',
    'type_graph.c',
    include_directories: top,
    dependencies: [rules_dep, glib, jansson],
  ),
  include_directories: top,
  dependencies: [rules_dep, glib, jansson],
)
