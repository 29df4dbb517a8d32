starpu_sources += files(
  'blocked_nodes.cpp',
  'configuration.cpp',
  'session.cpp',
  'topology.cpp',
  'worker_queries.cpp',
  'workers.cpp',
)
