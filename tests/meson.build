check = dependency('check', required: false, disabler: true)

subdir('rules')
subdir('store')
subdir('run')
subdir('job')
subdir('report')
subdir('mount')
subdir('remote')
