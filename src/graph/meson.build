core_sources += files(
  'failure.cpp',
  'node_pool.cpp',
  'ordering.cpp',
)
