benchmarks = [executable('local', 'local.cpp', dependencies: sidus_dep)]
benchmarks += executable('recursion', 'recursion.cpp', dependencies: sidus_dep)
tracing_bench = executable('tracing', 'tracing.cpp', dependencies: sidus_dep)

if have_mpi
  benchmarks += executable('ranks', 'ranks.cpp', dependencies: sidus_mpi_dep)
endif

if have_mpi and have_cuda
  benchmarks += executable('gpu', 'gpu.cpp', '../../examples/cholesky/gpu_routines.cpp',
                           nvcc_objects.process('gpu_kernels.cu', '../../examples/cholesky/substitution.cu'),
                           include_directories: '../../examples/cholesky',
                           dependencies: [sidus_mpi_dep, cudart_dep, math_deps], build_rpath: cuda_libdir)
endif

if have_hdf5
  benchmarks += save_speed
endif

if have_examples and have_solve
  alias_target('benchmarks', benchmarks + drivers + [libstarpu, libstarpumpi, solve, reclaim, particles, heat3d, array_scale])
endif
