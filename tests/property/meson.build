# Seeded, and quick by default. DERIVEFS_LONG=1 is the long mode, DERIVEFS_SEED the seed.

test(
  'property-model',
  executable(
    'model',
    'model.c',
    'oracle.c',
    'oracle_parents.c',
    'oracle_purges.c',
    'project_generator.c',
    'random.c',
    dependencies: support_dep,
  ),
  suite: 'property',
  depends: derivefs,
  priority: 5,
  timeout: 600,
)

test(
  'property-differential',
  executable('differential', 'differential.c', 'random.c', dependencies: support_dep),
  suite: 'property',
  depends: derivefs,
  priority: 5,
  timeout: 600,
)

# Unsanitized, because it is also preloaded into commands that have no sanitizer runtime.
sync_log = shared_module(
  'sync_log',
  'sync_log.c',
  include_directories: top,
  override_options: ['b_sanitize=none', 'b_coverage=false'],
)

test(
  'property-crash',
  executable(
    'crash',
    'crash.c',
    'power_loss.c',
    'random.c',
    c_args: '-DSYNC_LOG_LIBRARY="@0@"'.format(sync_log.full_path()),
    dependencies: [support_dep, threads],
  ),
  suite: 'property',
  depends: [derivefs, sync_log],
  priority: 5,
  timeout: 600,
)

# ThreadSanitizer's background thread prevents entering the user namespace that the other case needs.
race_cases = get_option('b_sanitize') == 'thread' ? ['CK_RUN_CASE=reads_are_never_stale_truncated_or_mixed'] : []
test(
  'race',
  executable('race', 'race.c', 'random.c', dependencies: [support_dep, threads]),
  env: race_cases,
  suite: 'property',
  depends: derivefs,
  priority: 5,
  timeout: 600,
)
