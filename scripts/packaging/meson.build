data = get_option('datadir')
install_data('derivefs.bash', rename: 'derivefs', install_dir: data / 'bash-completion/completions')
install_data('derivefs.zsh', rename: '_derivefs', install_dir: data / 'zsh/site-functions')

# systemd looks under share/ for each usual prefix: /usr, /usr/local and ~/.local.
configure_file(
  input: 'derivefs@.service.in',
  output: 'derivefs@.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: data / 'systemd/user',
)

configure_file(
  input: 'derivefs-system@.service.in',
  output: 'derivefs-system@.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)
install_data('mount.fuse.derivefs', install_dir: get_option('sbindir'), install_mode: 'rwxr-xr-x')

install_subdir(
  meson.project_source_root() / 'examples',
  install_dir: data / 'doc/derivefs',
)
