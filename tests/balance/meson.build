if not have_mpi
  subdir_done()
endif

balance_tests = executable(
  'balance_tests',
  'access_test.cpp',
  'arrays_test.cpp',
  'balancer_test.cpp',
  'families_test.cpp',
  '../mpi/main.cpp',
  dependencies: [support_dep, mpi_layer_dep],
  override_options: quick,
)
# Each level has its number of ranks, and its tests.
foreach level, run : {'multiple': ['4', '*'], 'funneled': ['3', '-FamiliesOnDevices.*:Meters.*']}
  test('moving data at @0@ on @1@ ranks'.format(level, run[0]), mpirun,
       args: ['-np', run[0], balance_tests, level, '--gtest_brief=1', '--gtest_filter=' + run[1]],
       env: mpi_test_env, depends: drivers, suite: 'mpi', timeout: 300)
endforeach

survey_tests = executable(
  'survey_tests',
  'survey_test.cpp',
  dependencies: [mpi_layer_dep, gtest_main_dep],
  override_options: quick,
)
test('curves and cuts', survey_tests, suite: 'mpi', timeout: 300)

# Each has what it must print, its number of ranks, and its command.
runs = {}
if have_examples and have_ring
  few = ['--particles', '8000', '--layers', '32', '--steps', '24', '--period', '8']
  runs += {
    'particles on 3 ranks': ['particles are right', '3', [particles, few]],
    'particles in one layer': ['particles are right', '2', [particles, '--particles', '5', '--layers', '1']],
  }
endif
if have_examples and have_solve
  runs += {
    'lu on 4 ranks': ['solution is right', '4', [lu, '--size', '301', '--tile', '40']],
    'lu in one tile': ['solution is right', '2', [lu, '--size', '5']],
  }
endif
foreach name, run : runs
  test(name, expect, args: ['success', run[0], mpirun.full_path(), '-np', run[1], run[2]],
       env: mpi_test_env, depends: drivers, suite: 'examples', timeout: 120)
endforeach
