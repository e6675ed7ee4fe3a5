foreach topic : ['tools', 'inputs', 'writes', 'compatibility', 'source_edits']
  test(
    'trace-' + topic,
    executable('trace-' + topic, topic + '.c', dependencies: support_dep),
    suite: 'trace',
    depends: derivefs,
    priority: 5,
    timeout: 600,
  )
endforeach
