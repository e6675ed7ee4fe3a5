store_fixture_dep = declare_dependency(
  link_with: static_library('store-fixture', 'fixture.c', dependencies: [support_dep, store_dep]),
  dependencies: [support_dep, store_dep],
)

test(
  'store',
  executable(
    'test-store',
    'blobs.c',
    'recovery.c',
    'versions.c',
    dependencies: [store_fixture_dep, sqlite],
  ),
  timeout: 300,
)

fault_filesystem = executable('fault-filesystem', 'fault_filesystem.c', dependencies: [fuse, glib])

test(
  'store-filesystems',
  executable(
    'test-filesystems',
    'filesystems.c',
    c_args: '-DFAULT_FILESYSTEM="@0@"'.format(fault_filesystem.full_path()),
    dependencies: support_dep,
  ),
  suite: 'mount',
  depends: [derivefs, fault_filesystem],
  timeout: 300,
)
