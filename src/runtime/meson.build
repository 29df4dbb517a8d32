core_sources += files(
  'api.cpp',
  'budgets.cpp',
  'discovery.cpp',
  'engine.cpp',
  'engine_directory.cpp',
  'events_api.cpp',
  'host_sharing.cpp',
  'models_api.cpp',
  'opencl_api.cpp',
  'sparse_api.cpp',
  'statistics.cpp',
  'workers_api.cpp',
)
