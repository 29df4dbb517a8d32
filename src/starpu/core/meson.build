starpu_sources += files(
  'codelet_calls.cpp',
  'combined_workers.cpp',
  'configuration.cpp',
  'pointer_list.cpp',
  'session.cpp',
  'topology.cpp',
  'worker_queries.cpp',
  'workers.cpp',
)
