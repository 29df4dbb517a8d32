driver_test_sources = files(
  'device_engine_test.cpp',
  'every_driver_test.cpp',
  'layouts_test.cpp',
  'memory_test.cpp',
  'mixed_test.cpp',
  'opencl_test.cpp',
  'regions_test.cpp',
  'residency_test.cpp',
  'stream_threads_test.cpp',
)
