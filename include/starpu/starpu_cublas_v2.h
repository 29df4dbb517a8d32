/* The current worker's cuBLAS handle, bound to its stream. */
#include <starpu.h>

#ifndef SIDUS_STARPU_CUBLAS_V2_H
#define SIDUS_STARPU_CUBLAS_V2_H

#if defined(STARPU_USE_CUDA) && !defined(STARPU_DONT_INCLUDE_CUDA_HEADERS)

#include <cublas_v2.h>

#ifdef __cplusplus
extern "C" {
#endif

cublasHandle_t starpu_cublas_get_local_handle(void);

#ifdef __cplusplus
}
#endif

#endif
#endif
