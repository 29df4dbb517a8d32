sched_tests = executable(
  'sched_tests',
  '../machine/core_budget_test.cpp',
  '../machine/locality_test.cpp',
  'every_policy_test.cpp',
  'gang_scheduler_test.cpp',
  'own_policy_test.cpp',
  'policies_test.cpp',
  'races_test.cpp',
  'workers_test.cpp',
  dependencies: [support_dep, gtest_main_dep],
  override_options: quick,
)
test('sched', sched_tests, depends: drivers, suite: 'engine', timeout: 300)

# These link OpenMP, which the other tests do without.
openmp_dep = dependency('openmp', language: 'cpp', required: false)
if openmp_dep.found()
  team_tests = executable('team_tests', 'teams_test.cpp', dependencies: [support_dep, gtest_main_dep, openmp_dep],
                          override_options: quick)
  test('teams', team_tests, suite: 'engine', timeout: 300)
endif

# A process reads its topology once, so the tests on an invented one have a program to themselves.
numa_tests = executable('numa_tests', 'numa_test.cpp', dependencies: [support_dep, gtest_main_dep],
                        override_options: quick)
test('numa', numa_tests, suite: 'engine', timeout: 300)
