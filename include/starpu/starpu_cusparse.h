/* The current worker's cuSPARSE handle, bound to its stream. */
#include <starpu.h>

#ifndef SIDUS_STARPU_CUSPARSE_H
#define SIDUS_STARPU_CUSPARSE_H

#if defined(STARPU_USE_CUDA) && !defined(STARPU_DONT_INCLUDE_CUDA_HEADERS)

#include <cusparse.h>

#ifdef __cplusplus
extern "C" {
#endif

cusparseHandle_t starpu_cusparse_get_local_handle(void);

#ifdef __cplusplus
}
#endif

#endif
#endif
