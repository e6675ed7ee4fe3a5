project(
  'derivefs',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['warning_level=2', 'buildtype=release'],
)

cc = meson.get_compiler('c')
# Clang builds only the fuzzers.
minimum_version = cc.get_id() == 'clang' ? '22' : '16'
if cc.get_id() not in ['gcc', 'clang'] or cc.version().version_compare('<' + minimum_version)
  error(
    'derivefs is written in C23 and requires GCC 16 or later, but the compiler is @0@ @1@.'.format(
      cc.get_id(),
      cc.version(),
    ),
    'Select another in a new build directory: CC=gcc-16 meson setup build',
  )
endif

add_project_arguments(
  # Meson's c_std accepts this name only from version 1.4.
  '-std=gnu23',
  '-D_GNU_SOURCE',
  # An empty array is NULL, and loops add its count to it. This makes NULL + 0 defined.
  '-fno-delete-null-pointer-checks',
  '-DDERIVEFS_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow',
    '-Wformat=2',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wwrite-strings',
    '-Wundef',
    '-Wvla',
    '-Wimplicit-fallthrough',
  ),
  language: 'c',
)

top = include_directories('.')
glib = dependency('glib-2.0', version: '>=2.68', include_type: 'system')
pcre2 = dependency('libpcre2-8')
xxhash = dependency('libxxhash', version: '>=0.8')
sqlite = dependency('sqlite3')
zlib = dependency('zlib')
jansson = dependency('jansson')
fuse = dependency('fuse3', version: '>=3.10', include_type: 'system')
threads = dependency('threads')

subdir('rules')
subdir('cache')
subdir('fs')
subdir('docs/man')
subdir('scripts/packaging')
subdir('tests')
