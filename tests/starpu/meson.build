add_languages('c', native: false)

# Each is a program of its own. Those in the second list run again with their kernels on OpenCL.
starpu_tests = [
  'contexts',
  'disk',
  'insertion',
  'lifecycle',
  'models',
  'parallel_tasks',
  'policies',
  'profiling',
  'tasks',
  'utilities',
]
starpu_tests_with_opencl = [
  'dense_filters',
  'dense_layouts',
  'dependencies',
  'handles',
  'modes',
  'own_layout',
  'sparse_layouts',
]
if have_opencl
  starpu_tests += ['device_scheduling', 'opencl_helpers']
endif

starpu_test_deps = [starpu_dep, meson.get_compiler('c').find_library('m')]
foreach name : starpu_tests + starpu_tests_with_opencl
  program = executable(name, name + '.c', dependencies: starpu_test_deps, override_options: quick + 'unity=off')
  test(name, program, depends: drivers, suite: 'starpu', timeout: 120)
  if have_opencl and name in starpu_tests_with_opencl
    test(name + ' on OpenCL', program, args: 'opencl', depends: drivers, suite: 'starpu', timeout: 120)
  endif
endforeach

test('bridge', executable('bridge', 'bridge_test.cpp', dependencies: [starpu_dep, sidus_dep, gtest_main_dep], override_options: quick),
     depends: drivers, suite: 'starpu', timeout: 120)
if have_mpi
  subdir('mpi')
endif
