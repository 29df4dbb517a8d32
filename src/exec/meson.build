core_sources += files(
  'admission.cpp',
  'admission_checks.cpp',
  'back_pressure.cpp',
  'cancellation.cpp',
  'flow.cpp',
  'handles.cpp',
  'internal_tasks.cpp',
  'submission.cpp',
  'subtasks.cpp',
  'waits.cpp',
  'write_back.cpp',
)
