/* The current worker's cuSOLVER handles, bound to its stream. */
#include <starpu.h>

#ifndef SIDUS_STARPU_CUSOLVER_H
#define SIDUS_STARPU_CUSOLVER_H

#if defined(STARPU_USE_CUDA) && !defined(STARPU_DONT_INCLUDE_CUDA_HEADERS)

#include <cusolverDn.h>
#include <cusolverRf.h>
#include <cusolverSp.h>

SIDUS_BEGIN_C_API

cusolverDnHandle_t starpu_cusolverDn_get_local_handle(void);
cusolverSpHandle_t starpu_cusolverSp_get_local_handle(void);
/* This library has no streams. */
cusolverRfHandle_t starpu_cusolverRf_get_local_handle(void);

SIDUS_END_C_API

#endif
#endif
