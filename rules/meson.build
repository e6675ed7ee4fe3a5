rules_dep = declare_dependency(include_directories: top, dependencies: [glib])
