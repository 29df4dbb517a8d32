# Data stays on its device through reductions, changes of view and commuting.

resident_tests = executable(
  'resident_tests',
  'c_api_test.cpp',
  'commute_test.cpp',
  'reductions_test.cpp',
  'views_test.cpp',
  dependencies: [starpu_internal_dep, support_dep, gtest_main_dep, have_cuda ? cudart_dep : []],
  cpp_args: have_cuda ? ['-DHAVE_CUDA'] : [],
  override_options: quick,
)
test('resident', resident_tests, depends: drivers, suite: 'drivers', timeout: 300)
