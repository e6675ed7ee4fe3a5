has_dispatch = cc.has_header('xxh_x86dispatch.h', dependencies: xxhash) and cc.has_function(
  'XXH3_128bits_update_dispatch',
  dependencies: xxhash,
)

# Only its headers: libarchive itself is loaded on first use.
archive_headers = dependency('libarchive', version: '>=3.6').partial_dependency(
  compile_args: true,
  includes: true,
)

base_dep = declare_dependency(
  link_with: static_library(
    'base',
    'atomic_file.c',
    'compression.c',
    'crash_point.c',
    'digest.c',
    'error.c',
    'file_io.c',
    'file_snapshot.c',
    'filesystem.c',
    'intent_log.c',
    'symlink.c',
    c_args: has_dispatch ? ['-DHAVE_XXH_DISPATCH'] : [],
    include_directories: top,
    dependencies: [glib, xxhash, zlib, archive_headers],
  ),
  include_directories: top,
  dependencies: glib,
)
