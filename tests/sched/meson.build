sched_tests = executable(
  'sched_tests',
  '../machine/core_budget_test.cpp',
  'races_test.cpp',
  dependencies: [support_dep, gtest_main_dep],
  override_options: quick,
)
test('sched', sched_tests, depends: drivers, suite: 'engine', timeout: 300)
