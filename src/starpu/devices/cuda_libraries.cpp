// Each CUDA worker's handles. Those of cuBLAS and cuSOLVER belong to its queue, and end with the runtime.

#include <starpu_cublas_v2.h>
#include <starpu_cusolver.h>
#include <starpu_cusparse.h>

#include <array>
#include <utility>

#include "starpu/devices/cuda_access.hpp"

#define SIDUS_CUSPARSE(name) SIDUS_CUDA_FUNCTION("cusparse", CUSPARSE_VER_MAJOR, name)

// From cuBLAS's older header, which cannot be included beside the newer one.
extern "C" cublasStatus_t cublasInit();
extern "C" cublasStatus_t cublasSetKernelStream(cudaStream_t stream);

namespace capi = sidus::detail::capi;

namespace {

/// By worker. Only that worker touches its entry while tasks run.
std::array<cusparseHandle_t, STARPU_NMAXWORKERS> sparse_handles{};

void close_sparse_handles(capi::session& now) {
  for (std::size_t id = 0; id < now.workers.size(); ++id) {
    if (cusparseHandle_t handle = std::exchange(sparse_handles[id], nullptr)) {
      now.workers[id].device->while_current([handle] { SIDUS_CUSPARSE(cusparseDestroy)(handle); });
    }
  }
}
const capi::part sparse_handles_part{nullptr, close_sparse_handles};

/// Makes handles before tasks fill the device. A library that the program does not link is left unloaded.
void prepare_library(const char* symbol, void (*prepare)(void*)) {
  if (capi::running != nullptr && starpu_cuda_worker_get_count() != 0 &&
      dlsym(RTLD_DEFAULT, symbol) != nullptr) {
    starpu_execute_on_each_worker(prepare, nullptr, STARPU_CUDA);
  }
}

}  // namespace

cublasHandle_t starpu_cublas_get_local_handle() {
  sidus::cuda_queue& queue = capi::local_cuda_queue();
  return capi::guarded([&] { return queue.cublas(); });
}

cusolverDnHandle_t starpu_cusolverDn_get_local_handle() {
  sidus::cuda_queue& queue = capi::local_cuda_queue();
  return capi::guarded([&] { return queue.cusolver(); });
}

cusparseHandle_t starpu_cusparse_get_local_handle() {
  cudaStream_t stream = capi::local_cuda_queue().stream();
  cusparseHandle_t& handle = sparse_handles[starpu_worker_get_id_check()];
  if (handle == nullptr) {
    cusparseStatus_t status = SIDUS_CUSPARSE(cusparseCreate)(&handle);
    if (status == CUSPARSE_STATUS_SUCCESS) status = SIDUS_CUSPARSE(cusparseSetStream)(handle, stream);
    if (status != CUSPARSE_STATUS_SUCCESS)
      capi::refuse(__func__, SIDUS_CUSPARSE(cusparseGetErrorString)(status));
  }
  return handle;
}

void starpu_cublas_set_stream() {
  const cublasStatus_t status = SIDUS_CUDA_FUNCTION("cublas", CUBLAS_VER_MAJOR,
                                                    cublasSetKernelStream)(capi::local_cuda_queue().stream());
  if (status != CUBLAS_STATUS_SUCCESS) STARPU_CUBLAS_REPORT_ERROR(status);
}

void starpu_cublas_init() {
  prepare_library("cublasInit", [](void*) {
    const cublasStatus_t status = SIDUS_CUDA_FUNCTION("cublas", CUBLAS_VER_MAJOR, cublasInit)();
    if (status != CUBLAS_STATUS_SUCCESS)
      starpu_cublas_report_error("starpu_cublas_init", __FILE__, __LINE__, status);
    // A program with one worker for each device need not call this itself.
    starpu_cublas_set_stream();
    starpu_cublas_get_local_handle();
  });
}

void starpu_cusolver_init() {
  prepare_library("cusolverDnCreate", [](void*) { starpu_cusolverDn_get_local_handle(); });
}

void starpu_cusparse_init() {
  prepare_library("cusparseCreate", [](void*) { starpu_cusparse_get_local_handle(); });
}

// Handles last until starpu_shutdown.
void starpu_cublas_shutdown() {}
void starpu_cusolver_shutdown() {}
void starpu_cusparse_shutdown() {}

// There are no HIP workers.
void starpu_hipblas_init() {}
void starpu_hipblas_shutdown() {}

void starpu_cublas_report_error(const char* function, const char* file, int line, int status) {
  const char* text = SIDUS_CUDA_FUNCTION("cublas", CUBLAS_VER_MAJOR,
                                         cublasGetStatusString)(static_cast<cublasStatus_t>(status));
  capi::refuse(function, fmt::format("{}:{}: cuBLAS error {}: {}", file, line, status, text));
}

void starpu_cusolver_report_error(const char* function, const char* file, int line, int status) {
  capi::refuse(function, fmt::format("{}:{}: cuSOLVER error {}", file, line, status));
}
