more_mpi_sources = files('flow_test.cpp', 'own_requests_test.cpp', 'pipeline_test.cpp', 'transport_test.cpp')

# Many ranks in one process, with no MPI under them.
scale_tests = executable(
  'scale_tests',
  'copies_test.cpp',
  'early_messages_test.cpp',
  'fake_job.cpp',
  'scale_test.cpp',
  dependencies: [support_dep, mpi_layer_dep, gtest_main_dep],
  override_options: quick,
)
test('many fake ranks', scale_tests, suite: 'mpi', timeout: 600)
