core_sources += files(
  'checker.cpp',
  'stall_report.cpp',
  'stall_watch.cpp',
)
