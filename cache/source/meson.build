source_dep = declare_dependency(
  link_with: static_library(
    'source',
    'aliases.c',
    'compressed_names.c',
    'directory_scan.c',
    'file.c',
    'hash.c',
    'mounts.c',
    'stat_prefetch.c',
    'table.c',
    'tree.c',
    'uploads.c',
    'watch.c',
    dependencies: [remote_dep, store_dep, rules_dep],
  ),
  dependencies: [remote_dep, store_dep, rules_dep],
)
