# The CUDA runtime is linked statically, so these programs start on machines without the toolkit.
kernels = {'vector_scale': [], 'ring': []}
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
own_policy = executable('own_policy', 'own_policy.cpp', dependencies: sidus_dep)
vector_scale = executable('vector_scale', 'vector_scale.cpp', dependencies: [sidus_dep, kernels['vector_scale']])

if have_ring
  ring = executable('ring', 'ring.cpp', dependencies: [sidus_mpi_dep, cli11_dep, fmt_dep, kernels['ring']])
endif

if have_solve
  subdir('cholesky')
  solve = executable('solve', solve_main, dependencies: solve_dep, build_rpath: '$ORIGIN/cholesky')
endif

if have_solve
  alias_target('demo', [ring, solve] + drivers)
endif
