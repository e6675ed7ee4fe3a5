graph_dep = declare_dependency(
  link_with: static_library(
    'graph',
    'freeze.c',
    'graph.c',
    'node.c',
    'probe.c',
    'traversal.c',
    dependencies: source_dep,
  ),
  dependencies: source_dep,
)
