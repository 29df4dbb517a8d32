replay_sources = files('lanes_test.cpp', 'plans_test.cpp', 'recording_test.cpp', 'runs_test.cpp')
replay_tests = executable(
  'replay_tests',
  replay_sources,
  have_cuda ? ['graphs_test.cpp'] : [],
  dependencies: [support_dep, gtest_main_dep, have_cuda ? cudart_dep : []],
  override_options: quick,
)
test('recordings', replay_tests, depends: drivers, suite: 'engine', timeout: 300)

if have_mpi
  replay_mpi_tests = executable(
    'replay_mpi_tests',
    'mailboxes_test.cpp',
    'ranks_test.cpp',
    '../mpi/fixture.cpp',
    '../mpi/main.cpp',
    dependencies: [support_dep, mpi_layer_dep],
    override_options: quick,
  )
  foreach run : [['multiple', '1'], ['multiple', '3'], ['funneled', '2']]
    test('recordings at @0@ on @1@ ranks'.format(run[0], run[1]), mpirun,
         args: ['-np', run[1], replay_mpi_tests, run[0], '--gtest_brief=1'],
         env: mpi_test_env, depends: drivers, suite: 'mpi', timeout: 300)
  endforeach
endif
