if not have_mpi
  subdir_done()
endif

same_host_tests = executable(
  'same_host_tests',
  '../mpi/fixture.cpp',
  '../mpi/main.cpp',
  'device_test.cpp',
  'host_test.cpp',
  'neighbours.cpp',
  dependencies: [support_dep, mpi_layer_dep],
  override_options: quick,
)
foreach level, ranks : {'multiple': '3', 'funneled': '2'}
  test('one host, @0@ on @1@ ranks'.format(level, ranks), mpirun,
       args: ['-np', ranks, same_host_tests, level, '--gtest_brief=1'],
       env: mpi_test_env, depends: drivers, suite: 'mpi', timeout: 300)
endforeach
if is_open_mpi
  foreach kind : ['pid', 'user']
    test('one host, in @0@ namespaces'.format(kind), find_program('kept_apart'),
         args: [kind, mpirun.full_path(), same_host_tests, 'multiple', '--gtest_brief=1', '--gtest_filter=*EachByte*:*Neither*'],
         env: mpi_test_env, depends: drivers, suite: 'mpi', timeout: 300)
  endforeach
endif

early_end = executable('early_end', 'early_end.c', c_args: '-D_DEFAULT_SOURCE', dependencies: starpu_mpi_dep,
                       override_options: quick)
test('one host, a C rank ends early', mpirun, args: ['-np', '2', early_end], env: mpi_test_env, depends: drivers,
     suite: 'starpu', timeout: 120)
