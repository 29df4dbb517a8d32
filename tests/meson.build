gtest_dep = [dependency('gtest', method: 'pkg-config', include_type: 'system'), gmock_dep]
gtest_main_dep = [dependency('gtest_main', method: 'pkg-config', include_type: 'system'), gmock_dep]

# No test depends on what earlier runs learned, or leaves anything for later ones.
add_test_setup('forgetful', env: {'SIDUS_STORE_MODELS': 'off'}, is_default: true)

# Tests build faster with no optimisation and no debug information. The libraries under test keep theirs.
quick = ['optimization=0', 'debug=false']
# For the programs that compute much themselves.
brisk = ['optimization=' + (get_option('optimization') == '0' ? '0' : '1'), 'debug=false']

cuda_kernels_dep = []
math_deps = []
if have_cuda
  cuda_kernels_dep = declare_dependency(
    sources: nvcc_objects.process('support/blend.cu'),
    compile_args: '-DHAVE_CUDA',
    dependencies: cudart_dep,
  )
  foreach name : ['cublas', 'cusolver']
    math_deps += cpp.find_library(name, dirs: cuda_libdir)
  endforeach
endif

support_dep = declare_dependency(
  link_with: static_library(
    'support',
    'support/blend.cpp',
    'support/machines.cpp',
    'support/simulated_device.cpp',
    dependencies: [engine_dep, gtest_dep, cuda_kernels_dep],
    override_options: brisk,
  ),
  link_args: have_cuda ? ['-Wl,--wrap=cudaGetLastError', '-Wl,--undefined=__wrap_cudaGetLastError'] : [],
  include_directories: include_directories('.'),
  dependencies: [engine_dep, gtest_dep],
)

engine_test_sources = files('base/settings_test.cpp', 'graph/ordering_test.cpp')
subdir('data')
subdir('runtime')
engine_tests = executable(
  'engine_tests',
  engine_test_sources,
  cpp_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  dependencies: [support_dep, gtest_main_dep],
  override_options: quick,
)
# One test asks for more memory than there is.
may_run_out = environment({'ASAN_OPTIONS': 'allocator_may_return_null=1', 'TSAN_OPTIONS': 'allocator_may_return_null=1'},
                          method: 'append')
test('engine', engine_tests, env: may_run_out, suite: 'engine', timeout: 300)

subdir('drivers')
driver_tests = executable(
  'driver_tests',
  driver_test_sources,
  dependencies: [support_dep, gtest_main_dep],
  override_options: quick,
)
test('drivers', driver_tests, depends: drivers, suite: 'drivers', timeout: 600)

if have_cuda
  cuda_tests = executable(
    'cuda_tests',
    'drivers/cuda_test.cpp',
    nvcc_objects.process('drivers/cuda_kernels.cu'),
    dependencies: [support_dep, gtest_main_dep, cudart_dep, math_deps],
    build_rpath: cuda_libdir,
    override_options: quick,
  )
endif

if have_mpi
  # The launcher must be the library's own. Where several are installed, Debian tells them apart by a suffix.
  is_open_mpi = cpp.has_header_symbol('mpi.h', 'OPEN_MPI', args: '-DOMPI_SKIP_MPICXX', dependencies: mpi_dep)
  launcher = is_open_mpi ? 'mpirun.openmpi' : 'mpirun.mpich'
  mpi_bindir = mpi_dep.get_variable(pkgconfig: 'prefix', default_value: '') / 'bin'
  mpirun = find_program(mpi_bindir / launcher, mpi_bindir / 'mpirun', 'mpirun')
  mpi_test_env = environment({
    'OMPI_ALLOW_RUN_AS_ROOT': '1',
    'OMPI_ALLOW_RUN_AS_ROOT_CONFIRM': '1',
    'OMPI_MCA_rmaps_base_oversubscribe': '1',
    'OMPI_MCA_hwloc_base_binding_policy': 'none',
    'OMPI_MCA_mpi_yield_when_idle': '1',
    'OMPI_MCA_pml': 'ob1',
    'OMPI_MCA_btl': 'self,vader',
    'HYDRA_IFACE': 'lo',
    'UCX_TLS': 'self,sm',
  })
  mpi_test_env.append('ASAN_OPTIONS', 'detect_leaks=0')  # Open MPI leaks.
  mpi_test_env.append('TSAN_OPTIONS', 'suppressions=' + meson.current_source_dir() / 'mpi/tsan.supp')
  subdir('mpi')
  mpi_tests = executable(
    'mpi_tests',
    'mpi/distributed_test.cpp',
    'mpi/distributed_data_test.cpp',
    'mpi/fixture.cpp',
    'mpi/host_program_test.cpp',
    'mpi/main.cpp',
    'mpi/rules_test.cpp',
    'mpi/transfers_test.cpp',
    more_mpi_sources,
    dependencies: [support_dep, mpi_layer_dep],
    override_options: quick,
  )
  foreach level, counts : {'multiple': [1, 2, 3, 4], 'serialized': [2, 3], 'funneled': [3], 'single': [2]}
    foreach ranks : counts
      test('@0@ on @1@ ranks'.format(level, ranks), mpirun,
           args: ['-np', ranks.to_string(), mpi_tests, level, '--gtest_brief=1'],
           env: mpi_test_env, depends: drivers, suite: 'mpi', timeout: 600)
    endforeach
  endforeach
  if is_open_mpi
    test('multiple on 3 ranks over TCP', mpirun,
         args: ['--mca', 'btl_tcp_if_include', 'lo', '--mca', 'oob_tcp_if_include', 'lo',
                '--mca', 'btl', 'self,tcp', '-np', '3', mpi_tests, 'multiple', '--gtest_brief=1'],
         env: mpi_test_env, depends: drivers, suite: 'mpi', timeout: 600)
  endif
endif

subdir('programs')
subdir('manual')
subdir('placement')
if have_command
  subdir('command')
endif
subdir('fuzz')
subdir('random')
subdir('sched')
subdir('starpu')
subdir('fortran')
subdir('base')
subdir('troubles')
if have_cuda
  test('cuda', expect, args: ['success', 'PASSED', cuda_tests], env: {'NEEDS': 'CUDA: no d'}, depends: drivers,
       suite: 'drivers', timeout: 600)
endif
if have_examples and have_solve
  subdir('solve')
endif
if have_examples
  subdir('examples')
endif
foreach folder : ['resident', 'batches', 'replay', 'samehost', 'arrays', 'balance', 'checkpoint', 'python']
  subdir(folder)
endforeach
subdir('bench')
subdir('trace')
