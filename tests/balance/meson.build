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
foreach level, ranks : {'multiple': '4', 'funneled': '3'}
  test('moving data at @0@ on @1@ ranks'.format(level, ranks), mpirun,
       args: ['-np', ranks, balance_tests, level, '--gtest_brief=1'],
       env: mpi_test_env, depends: drivers, suite: 'mpi', timeout: 300)
endforeach

survey_tests = executable(
  'survey_tests',
  'survey_test.cpp',
  dependencies: [mpi_layer_dep, gtest_main_dep],
  override_options: quick,
)
test('curves and cuts', survey_tests, suite: 'mpi', timeout: 300)

# Each has how it must end, what it must print, its number of ranks, and its command.
runs = {}
if have_examples and have_ring
  few = ['--particles', '8000', '--layers', '32', '--steps', '24', '--period', '8']
  runs += {
    'particles on 3 ranks': ['success', 'particles are right', '3', [particles, few]],
    'particles in one layer': ['success', 'particles are right', '2', [particles, '--particles', '5', '--layers', '1']],
  }
endif
if have_examples and have_solve
  runs += {
    'lu on 4 ranks': ['success', 'solution is right', '4', [lu, '--size', '301', '--tile', '40']],
    'lu in one tile': ['success', 'solution is right', '2', [lu, '--size', '5']],
  }
endif
foreach name, run : runs
  test(name, expect, args: [run[0], run[1], mpirun.full_path(), '-np', run[2], run[3]],
       env: mpi_test_env, depends: drivers, suite: 'examples', timeout: 120)
endforeach
