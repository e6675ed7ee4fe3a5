foreach name : ['commands', 'daemon', 'owner', 'usage']
  test(
    'cli-' + name,
    executable(
      'test-' + name,
      name + '.c',
      c_args: [
        '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
        '-DBUILD_ROOT="@0@"'.format(meson.project_build_root()),
      ],
      dependencies: support_dep,
    ),
    depends: derivefs,
    suite: 'cli',
    timeout: 120,
  )
endforeach
