mount_tests_lib = static_library('mount-tests', 'mount_fixture.c', dependencies: support_dep)

# In order of decreasing duration.
foreach topic : [
  'scale',
  'purges',
  'reflinks',
  'sources',
  'examples',
  'busy_sources',
  'indirect_changes',
  'tools',
  'readers',
  'commands',
  'store',
  'freshness',
  'drake',
  'calendar',
  'archives',
  'names',
  'targets',
  'eviction',
  'adopt',
  'export',
  'compress',
  'data_loss',
  'rule_files',
  'command_line',
  'filesystem',
  'access',
  'read_ahead',
  'invalid_rules',
  'diagnostics',
]
  test(
    'mount-' + topic,
    executable(topic, topic + '.c', link_with: mount_tests_lib, dependencies: support_dep),
    suite: 'mount',
    depends: derivefs,
    priority: 5,
    timeout: 600,
  )
endforeach
