starpu_sources += files(
  'bus_profiling.cpp',
  'counter_catalogue.cpp',
  'counter_collection.cpp',
  'profiling.cpp',
  'timespec.cpp',
  'unoffered.cpp',
)
