view_tests = executable('view_tests', 'views_test.cpp', include_directories: include_directories('..'),
                        dependencies: [sidus_dep, gtest_main_dep], override_options: quick)
test('views', view_tests, depends: drivers, suite: 'engine', timeout: 120)
if is_variable('with_eigen')
  test('with_eigen', expect, args: ['success', 'all is right', with_eigen], depends: drivers, suite: 'programs')
endif

if not have_hdf5
  subdir_done()
endif

checkpoint_tests = executable('checkpoint_tests', 'checkpoints_test.cpp', '../mpi/main.cpp',
                              include_directories: include_directories('..'),
                              dependencies: [sidus_hdf5_dep, gtest_dep], override_options: quick)
foreach level, ranks : {'multiple': '3', 'serialized': '1', 'funneled': '2'}
  test('checkpoints, @0@ on @1@ ranks'.format(level, ranks), mpirun,
       args: ['-np', ranks, checkpoint_tests, level, '--gtest_brief=1'],
       env: mpi_test_env, depends: drivers, suite: 'mpi', timeout: 300)
endforeach

sample = executable('sample', 'sample.cpp', dependencies: sidus_hdf5_dep, override_options: quick)
stored_sample = files('version-1.h5')
checkpoint_story = {'env': mpi_test_env, 'depends': drivers, 'suite': 'mpi', 'timeout': 120}
test('a checkpoint of version 1 loads', expect, kwargs: checkpoint_story,
     args: ['success', 'all is right', mpirun.full_path(), '-np', '2', sample, 'check', stored_sample])
test('a checkpoint outlasts a kill', find_program('killed'), args: [mpirun.full_path(), sample], kwargs: checkpoint_story)
test('h5py reads a checkpoint', find_program('/usr/bin/python3', 'python3'), kwargs: checkpoint_story,
     args: [files('with_h5py.py'), mpirun.full_path(), sample, stored_sample])
if is_variable('heat3d')
  test('heat3d continues on other ranks', find_program('continued'), args: [mpirun.full_path(), heat3d],
       kwargs: checkpoint_story)
endif

save_speed = executable('save_speed', 'save_speed.cpp', include_directories: include_directories('..'),
                        cpp_args: have_cuda ? '-DHAVE_CUDA' : [], dependencies: [sidus_hdf5_dep, have_cuda ? cudart_dep : []])
