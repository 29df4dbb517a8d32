core_sources += files(
  'copier.cpp',
  'device_bodies.cpp',
  'device_checks.cpp',
  'device_issue.cpp',
  'device_prefetch.cpp',
  'device_worker.cpp',
  'input_waits.cpp',
  'lane_tracer.cpp',
  'lanes.cpp',
  'residency.cpp',
  'stream_thread.cpp',
)
