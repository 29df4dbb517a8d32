batch_tests = executable(
  'batch_tests',
  'batches_test.cpp',
  dependencies: [support_dep, traces_dep, gtest_main_dep],
  override_options: quick,
)
test('batches', batch_tests, depends: drivers, suite: 'drivers', timeout: 300)
