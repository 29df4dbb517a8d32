engine_test_sources += files(
  'buffer_pool_test.cpp',
  'coherence_test.cpp',
  'layout_test.cpp',
)
