/* CUDA streams, errors and copies. */
#include <starpu.h>

#ifndef SIDUS_STARPU_CUDA_H
#define SIDUS_STARPU_CUDA_H

#if defined(STARPU_USE_CUDA) && !defined(STARPU_DONT_INCLUDE_CUDA_HEADERS)

#include <cuda.h>
#include <cuda_runtime.h>

SIDUS_BEGIN_C_API

/* The stream on which the current kernel must launch its work. Outside a CUDA worker, the default stream. */
cudaStream_t starpu_cuda_get_local_stream(void);
const struct cudaDeviceProp* starpu_cuda_get_device_properties(unsigned worker);
void starpu_cuda_set_device(unsigned devid);

/* These print the error and abort. */
void starpu_cuda_report_error(const char* function, const char* file, int line, cudaError_t status);
void starpu_cublas_report_error(const char* function, const char* file, int line, int status);
void starpu_cusolver_report_error(const char* function, const char* file, int line, int status);
#define STARPU_CUDA_REPORT_ERROR(status) starpu_cuda_report_error(__func__, __FILE__, __LINE__, (status))
#define STARPU_CUBLAS_REPORT_ERROR(status) starpu_cublas_report_error(__func__, __FILE__, __LINE__, (status))
#define STARPU_CUSOLVER_REPORT_ERROR(status) \
  starpu_cusolver_report_error(__func__, __FILE__, __LINE__, (status))

/* With a stream, these start the copy and give -EAGAIN. With NULL they finish it and give 0. */
int starpu_cuda_copy_async_sync(void* from, unsigned from_node, void* to, unsigned to_node, size_t bytes,
                                cudaStream_t stream, enum cudaMemcpyKind kind);
int starpu_cuda_copy2d_async_sync(void* from, unsigned from_node, void* to, unsigned to_node,
                                  size_t block_bytes, size_t blocks, size_t from_ld, size_t to_ld,
                                  cudaStream_t stream, enum cudaMemcpyKind kind);
int starpu_cuda_copy3d_async_sync(void* from, unsigned from_node, void* to, unsigned to_node,
                                  size_t block_bytes, size_t blocks1, size_t from_ld1, size_t to_ld1,
                                  size_t blocks2, size_t from_ld2, size_t to_ld2, cudaStream_t stream,
                                  enum cudaMemcpyKind kind);

SIDUS_END_C_API

#endif
#endif
