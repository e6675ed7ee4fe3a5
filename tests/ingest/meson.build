engine_fixture_lib = static_library(
  'engine-fixture',
  'engine_fixture.c',
  dependencies: [support_dep, engine_dep],
)

test(
  'ingest-clock',
  executable(
    'clock',
    'limits.c',
    'timers.c',
    link_with: engine_fixture_lib,
    dependencies: [support_dep, engine_dep],
  ),
  timeout: 600,
)

foreach topic : ['compressed_sources', 'unavailable_sources']
  test(
    'ingest-' + topic,
    executable(topic, topic + '.c', link_with: mount_tests_lib, dependencies: support_dep),
    suite: 'mount',
    depends: derivefs,
    timeout: 600,
  )
endforeach

watch_fixture_lib = static_library('watch-fixture', 'watch_fixture.c', dependencies: support_dep)

foreach topic : ['queue_overflow', 'uploads', 'crashes', 'hot_folder', 'after', 'eager']
  test(
    'ingest-' + topic,
    executable(topic, topic + '.c', link_with: watch_fixture_lib, dependencies: support_dep),
    suite: 'mount',
    depends: derivefs,
    priority: topic == 'queue_overflow' ? 10 : 0,
    timeout: 600,
  )
endforeach
