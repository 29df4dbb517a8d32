if have_mpi
  array_test_loops = have_cuda ? nvcc_objects.process('loops.cpp', extra_args: nvcc_loop_arguments + ['-Xcompiler=-O1']) : 'loops.cpp'
  array_tests = executable(
    'array_tests',
    'arrays_test.cpp',
    'handles_test.cpp',
    'scenario.cpp',
    '../mpi/fake_job.cpp',
    '../mpi/main.cpp',
    array_test_loops,
    dependencies: [support_dep, mpi_layer_dep, have_cuda ? cudart_dep : []],
    override_options: quick,
  )
  test('arrays on one rank and on fake ranks', array_tests, args: ['multiple', '--gtest_brief=1'], env: mpi_test_env,
       depends: drivers, suite: 'mpi', timeout: 300)
  test('arrays on 3 ranks', mpirun,
       args: ['-np', '3', array_tests, 'multiple', '--gtest_brief=1', '--gtest_filter=RealRanks.*'],
       env: mpi_test_env, depends: drivers, suite: 'mpi', timeout: 300)

  # A benchmark, which needs the fake network.
  array_scale = executable('array_scale', 'scale_bench.cpp', '../mpi/fake_job.cpp',
                           dependencies: [support_dep, mpi_layer_dep], build_by_default: false)
endif
