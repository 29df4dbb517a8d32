/* The current worker's cuBLAS handle, bound to its stream. */
#include <starpu.h>

#ifndef SIDUS_STARPU_CUBLAS_V2_H
#define SIDUS_STARPU_CUBLAS_V2_H

#if defined(STARPU_USE_CUDA) && !defined(STARPU_DONT_INCLUDE_CUDA_HEADERS)

#include <cublas_v2.h>

SIDUS_BEGIN_C_API

cublasHandle_t starpu_cublas_get_local_handle(void);

SIDUS_END_C_API

#endif
#endif
