starpu_config = configuration_data()
foreach name, built : {'STARPU_USE_CUDA': have_cuda, 'STARPU_USE_OPENCL': have_opencl,
                       'STARPU_HAVE_LIBCUBLASLT': have_cuda, 'STARPU_HAVE_LIBCUSOLVER': have_cuda,
                       'STARPU_HAVE_LIBCUSPARSE': have_cuda,
                       'STARPU_USE_MPI': have_mpi, 'STARPU_USE_MPI_MPI': have_mpi}
  if built
    starpu_config.set(name, 1)
  endif
endforeach
starpu_config_header = configure_file(input: 'starpu_config.h.in', output: 'starpu_config.h',
                                      configuration: starpu_config)

starpu_headers = include_directories('.')

# What a source that includes starpu.h needs in order to compile.
starpu_header_deps = [threads_dep, hwloc_dep]
if have_opencl
  starpu_header_deps += opencl_dep
endif
if have_cuda
  starpu_header_deps += cuda_headers_dep
endif

# Programs compile these themselves, so installing needs no Fortran compiler.
fortran_modules = files('fstarpu_mod.f90', 'starpu_mod.f90')
fortran_mpi_module = files('fstarpu_mpi_mod.f90')
