test(
  'report',
  executable('test-report', 'report.c', dependencies: [support_dep, report_dep]),
  suite: 'report',
)
