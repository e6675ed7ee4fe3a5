servers_lib = static_library('servers', 'servers.c', dependencies: support_dep)

test(
  'remote',
  executable(
    'remote',
    'access.c',
    'client.c',
    'indexes.c',
    'listing.c',
    'polling.c',
    'transfers.c',
    link_with: servers_lib,
    dependencies: [support_dep, remote_dep],
  ),
  timeout: 600,
)

test(
  'remote-commands',
  executable('remote-commands', 'commands.c', link_with: servers_lib, dependencies: support_dep),
  suite: 'mount',
  depends: derivefs,
  timeout: 600,
)

foreach name : ['downloads', 'ftp_servers', 's3']
  test(
    'remote-' + name,
    executable(
      'remote-' + name,
      name + '.c',
      'client.c',
      link_with: servers_lib,
      dependencies: [support_dep, remote_dep],
    ),
    depends: derivefs,
    timeout: 600,
  )
endforeach
