test(
  'upgrade',
  executable(
    'upgrade',
    'released_stores.c',
    link_with: servers_lib,
    dependencies: [support_dep, store_dep, sqlite],
  ),
  suite: 'mount',
  depends: derivefs,
  timeout: 300,
)
