base_sources = files(
  'call_site.cpp',
  'diagnostics.cpp',
  'process.cpp',
  'retained_memory.cpp',
  'runtime_thread.cpp',
  'settings.cpp',
  'sync.cpp',
  'wait_listener.cpp',
)
