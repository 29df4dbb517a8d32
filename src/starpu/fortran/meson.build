starpu_sources += files(
  'buffers.cpp',
  'builders.cpp',
  'calls.cpp',
  'constants.cpp',
  'filters.cpp',
  'parameters.cpp',
)
