// Programs start and stop the GPU libraries unguarded. In this build no worker can use them.

#include <starpu.h>

#include "starpu/devices/subsystems.hpp"

void sidus::detail::capi::stop_cuda_libraries(session& /*now*/) {}

void starpu_cublas_init() {}
void starpu_cublas_shutdown() {}
void starpu_cublas_set_stream() {}
void starpu_cublasLt_init() {}
void starpu_cublasLt_shutdown() {}
void starpu_cusolver_init() {}
void starpu_cusolver_shutdown() {}
void starpu_cusparse_init() {}
void starpu_cusparse_shutdown() {}
void starpu_hipblas_init() {}
void starpu_hipblas_shutdown() {}
