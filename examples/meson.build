# The CUDA runtime is linked statically, so these programs start on machines without the toolkit.
kernels = {
  'vector_scale': [], 'ring': [], 'reclaim': [], 'image_filter': [], 'pingpong': [], 'gradients/kernels': [],
  'c_ring': [],
}
if have_cuda
  foreach name : kernels.keys()
    kernels += {
      name: declare_dependency(
        sources: nvcc_objects.process(name + '.cu'),
        compile_args: '-DHAVE_CUDA',
        dependencies: cudart_dep,
      ),
    }
  endforeach
endif

hello = executable('hello', 'hello.cpp', dependencies: sidus_dep)
dot = executable('dot', 'dot.cpp', dependencies: sidus_dep)
quadrature = executable('quadrature', 'quadrature.cpp', dependencies: sidus_dep)
merge_sort = executable('merge_sort', 'merge_sort.cpp', dependencies: sidus_dep)
tour = executable('tour', 'tour.cpp', dependencies: sidus_dep)
own_policy = executable('own_policy', 'own_policy.cpp', dependencies: sidus_dep)
vector_scale = executable('vector_scale', 'vector_scale.cpp', dependencies: [sidus_dep, kernels['vector_scale']])

axpy = executable('axpy',
                  have_cuda ? nvcc_objects.process('axpy.cpp', extra_args: ['-x', 'cu', '--extended-lambda']) : 'axpy.cpp',
                  dependencies: [sidus_dep, have_cuda ? cudart_dep : []])

openmp_dep = dependency('openmp', language: 'cpp', required: false)
if openmp_dep.found()
  interop = executable('interop', 'interop.cpp',
                       cpp_args: [have_mpi ? '-DHAVE_MPI' : [], have_cuda ? '-DHAVE_CUDA' : []],
                       dependencies: [have_mpi ? sidus_mpi_dep : sidus_dep, openmp_dep, have_cuda ? cudart_dep : []])
endif

if have_mpi
  running_sum = executable('running_sum', 'running_sum.cpp', dependencies: sidus_mpi_dep)
  add_languages('c', native: false)
  c_ring = executable('c_ring', 'c_ring.c', dependencies: [starpu_mpi_dep, kernels['c_ring']])
endif

subdir('fortran')

if cli11_dep.found()
  subdir('common')
  reclaim = executable('reclaim', 'reclaim.cpp', dependencies: [common_dep, kernels['reclaim']])
  image_filter = executable('image_filter', 'image_filter.cpp', dependencies: [common_dep, kernels['image_filter']])
  tree_insert = executable('tree_insert', 'tree_insert.cpp', dependencies: common_dep)
endif

if have_ring
  ring = executable('ring', 'ring.cpp', dependencies: [sidus_mpi_dep, cli11_dep, fmt_dep, kernels['ring']])
  cg = executable('cg', 'gradients/main.cpp', 'gradients/row_blocks.cpp', 'gradients/solver.cpp',
                  dependencies: [common_dep, kernels['gradients/kernels']])
  heat = executable('heat', 'stencil/main.cpp', 'stencil/opencl_step.cpp',
                    have_cuda ? nvcc_objects.process('stencil/simulation.cpp', extra_args: nvcc_loop_arguments)
                              : 'stencil/simulation.cpp',
                    dependencies: [common_dep, have_cuda ? cudart_dep : []])
  pingpong = executable('pingpong', 'pingpong.cpp', dependencies: [common_dep, kernels['pingpong']])
  embedded = executable('embedded', 'embedded.cpp', dependencies: common_dep)
endif

if have_solve
  gemm = executable('gemm', 'gemm.cpp', dependencies: [common_dep, blas_dep])
  subdir('cholesky')
  solve = executable('solve', solve_main, dependencies: solve_dep, build_rpath: '$ORIGIN/cholesky')
  recursive_cholesky = executable('recursive_cholesky', 'recursive_cholesky.cpp', dependencies: solve_dep,
                                  build_rpath: '$ORIGIN/cholesky')
endif

foreach folder : ['heat3d', 'particles', 'lu', 'views']
  subdir(folder)
endforeach

if have_solve
  alias_target('demo', [hello, dot, quadrature, merge_sort, vector_scale, running_sum, ring, c_ring, heat3d, solve] + drivers
                       + (have_command ? [sidus_command] : []))
endif
