subdir('mount')
subdir('report')
subdir('cli')
