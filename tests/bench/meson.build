executable('local', 'local.cpp', dependencies: sidus_dep)

if have_mpi
  executable('ranks', 'ranks.cpp', dependencies: sidus_mpi_dep)
endif

if have_mpi and have_cuda
  math_deps = [
    cpp.find_library('cublas', dirs: cuda_libdir, required: false),
    cpp.find_library('cusolver', dirs: cuda_libdir, required: false),
  ]
  if math_deps[0].found() and math_deps[1].found()
    executable('gpu', 'gpu.cpp', nvcc_objects.process('gpu_kernels.cu'),
               dependencies: [sidus_mpi_dep, cudart_dep, math_deps], build_rpath: cuda_libdir)
  endif
endif
