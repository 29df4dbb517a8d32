starpu_device_sources = []
# The drivers' folders have the helpers that this shares with them.
starpu_device_deps = [declare_dependency(include_directories: driver_headers)]

if have_opencl
  starpu_device_sources += files('opencl_errors.cpp', 'opencl_programs.cpp', 'opencl_queues.cpp')
  starpu_device_deps += opencl_dep
endif

if have_cuda
  starpu_device_sources += files('cuda_libraries.cpp', 'cuda_streams.cpp')
  starpu_device_deps += declare_dependency(
    compile_args: '-DSIDUS_CUDA_LIBDIR="@0@"'.format(cuda_libdir),
    dependencies: [cuda_headers_dep, dl_dep],
  )
else
  starpu_device_sources += files('without_cuda.cpp')
endif
