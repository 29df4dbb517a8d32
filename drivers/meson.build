# The sources of the driver modules. src/meson.build builds them, since they must lie beside libsidus.

driver_headers = include_directories('.')
driver_modules = {}

if have_cuda
  subdir('cuda')
  driver_modules += {
    'cuda': declare_dependency(
      sources: files(
        'cuda/cuda_driver.cpp',
        'cuda/cuda_graph.cpp',
        'cuda/cuda_sharing.cpp',
        'cuda/cuda_stream.cpp',
        'cuda/math_libraries.cpp',
      ),
      compile_args: '-DSIDUS_CUDA_LIBDIR="@0@"'.format(cuda_libdir),
      dependencies: [cudart_dep, declare_dependency(sources: own_cuda_kernels)],
    ),
  }
endif

if have_opencl
  driver_modules += {
    'opencl': declare_dependency(
      sources: files(
        'opencl/opencl_calls.cpp',
        'opencl/opencl_driver.cpp',
        'opencl/opencl_kernels.cpp',
        'opencl/opencl_stream.cpp',
        'opencl/program_cache.cpp',
      ),
      dependencies: opencl_dep,
    ),
  }
endif
