core_sources += files(
  'api.cpp',
  'budgets.cpp',
  'discovery.cpp',
  'host_sharing.cpp',
  'lifecycle.cpp',
  'models_api.cpp',
  'observation.cpp',
  'opencl_api.cpp',
  'sparse_api.cpp',
  'workers_api.cpp',
)
