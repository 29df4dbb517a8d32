/* Starting and stopping the GPU libraries on every worker that can use them. These exist in every build. */
#include <starpu.h>

#ifndef SIDUS_STARPU_CUBLAS_H
#define SIDUS_STARPU_CUBLAS_H

SIDUS_BEGIN_C_API

void starpu_cublas_init(void);
void starpu_cublas_shutdown(void);
/* Points cuBLAS's older interface, the one without handles, at the current worker's stream. */
void starpu_cublas_set_stream(void);

void starpu_cublasLt_init(void);
void starpu_cublasLt_shutdown(void);
void starpu_cusolver_init(void);
void starpu_cusolver_shutdown(void);
void starpu_cusparse_init(void);
void starpu_cusparse_shutdown(void);
void starpu_hipblas_init(void);
void starpu_hipblas_shutdown(void);

#ifdef STARPU_USE_CUDA
/* Programs call these two with no header but starpu.h and the library's own. */
struct cublasLtContext* starpu_cublasLt_get_local_handle(void);
struct cusparseContext* starpu_cusparse_get_local_handle(void);
#endif

SIDUS_END_C_API

#endif
