foreach topic : ['directories', 'members', 'sidecars', 'splits']
  test(
    'outputs-' + topic,
    executable(topic, topic + '.c', dependencies: support_dep),
    suite: 'outputs',
    depends: derivefs,
    timeout: 600,
  )
endforeach
