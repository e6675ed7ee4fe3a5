has_dispatch = cc.has_header('xxh_x86dispatch.h', dependencies: xxhash) and cc.has_function(
  'XXH3_128bits_update_dispatch',
  dependencies: xxhash,
)

store_dep = declare_dependency(
  link_with: static_library(
    'store',
    'blob.c',
    'checkpoint.c',
    'crash.c',
    'database.c',
    'digest.c',
    'error.c',
    'files.c',
    'gzip.c',
    'holdings.c',
    'index.c',
    'inventory.c',
    'ledger.c',
    'notes.c',
    'salvage.c',
    'schema.c',
    'store.c',
    'sync.c',
    'window.c',
    c_args: has_dispatch ? ['-DHAVE_XXH_DISPATCH'] : [],
    dependencies: [loop_dep, sqlite, xxhash, zlib],
  ),
  dependencies: loop_dep,
)
