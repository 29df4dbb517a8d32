// The module that `load_gpu_routines` opens. Every routine enqueues its work and returns without waiting.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

#include <sidus/cuda.hpp>

#include "routines.hpp"

namespace examples::cholesky {
namespace {

constexpr double zero = 0;
constexpr double one = 1;
constexpr double minus_one = -1;

void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(status));
}

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string(call) + ": " + cublasGetStatusString(status));
}

void check(cusolverStatus_t status, const char* call) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string(call) + ": cuSOLVER status " + std::to_string(status));
}

cublasOperation_t operation(transpose op) { return op == transpose::yes ? CUBLAS_OP_T : CUBLAS_OP_N; }

/// Scratch memory on the current device. A stream runs its work in order, so its tasks can share a buffer.
/// The buffers last until the process ends, because a static destructor is too late to call CUDA.
double* workspace(cudaStream_t stream, int elements) {
  struct buffer {
    void* memory = nullptr;
    std::size_t bytes = 0;
  };
  static std::mutex mutex;
  static std::map<cudaStream_t, buffer> buffers;

  std::unique_lock lock(mutex);
  buffer& mine = buffers[stream];
  lock.unlock();  // A stream is given to one body at a time, and a map's elements never move.

  const std::size_t bytes = static_cast<std::size_t>(std::max(elements, 1)) * sizeof(double);
  if (mine.bytes < bytes) {
    if (mine.memory != nullptr) {
      check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
      check(cudaFree(mine.memory), "cudaFree");
      mine = {};
    }
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "cudaMalloc");
    mine = {memory, bytes};
  }
  return static_cast<double*>(mine.memory);
}

// `info` is a handle like any other, so cuSOLVER writes it on the device and Sidus fetches it when it is
// read.
void potrf(sidus::cuda_queue& queue, tile a, sidus::view<int, 0> info) {
  const int order = blas_size(a.rows());
  const int ld = blas_size(a.ld());
  int elements = 0;
  check(cusolverDnDpotrf_bufferSize(queue.cusolver(), CUBLAS_FILL_MODE_LOWER, order, a.data(), ld, &elements),
        "cusolverDnDpotrf_bufferSize");
  check(cusolverDnDpotrf(queue.cusolver(), CUBLAS_FILL_MODE_LOWER, order, a.data(), ld,
                         workspace(queue.stream(), elements), elements, info.data()),
        "cusolverDnDpotrf");
}

void trsm(sidus::cuda_queue& queue, const_tile l, tile a) {
  check(cublasDtrsm(queue.cublas(), CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_T,
                    CUBLAS_DIAG_NON_UNIT, blas_size(a.rows()), blas_size(a.columns()), &one, l.data(),
                    blas_size(l.ld()), a.data(), blas_size(a.ld())),
        "cublasDtrsm");
}

void syrk(sidus::cuda_queue& queue, const_tile a, tile c) {
  check(cublasDsyrk(queue.cublas(), CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, blas_size(c.rows()),
                    blas_size(a.columns()), &minus_one, a.data(), blas_size(a.ld()), &one, c.data(),
                    blas_size(c.ld())),
        "cublasDsyrk");
}

void gemm(sidus::cuda_queue& queue, const_tile a, const_tile b, tile c) {
  check(cublasDgemm(queue.cublas(), CUBLAS_OP_N, CUBLAS_OP_T, blas_size(c.rows()), blas_size(c.columns()),
                    blas_size(a.columns()), &minus_one, a.data(), blas_size(a.ld()), b.data(),
                    blas_size(b.ld()), &one, c.data(), blas_size(c.ld())),
        "cublasDgemm");
}

void trsv(sidus::cuda_queue& queue, const_tile l, segment x, transpose op) {
  check(cublasDtrsv(queue.cublas(), CUBLAS_FILL_MODE_LOWER, operation(op), CUBLAS_DIAG_NON_UNIT,
                    blas_size(l.rows()), l.data(), blas_size(l.ld()), x.data(), 1),
        "cublasDtrsv");
}

void gemv(sidus::cuda_queue& queue, const_tile a, const_segment x, segment y, transpose op) {
  check(cublasDgemv(queue.cublas(), operation(op), blas_size(a.rows()), blas_size(a.columns()), &one,
                    a.data(), blas_size(a.ld()), x.data(), 1, &zero, y.data(), 1),
        "cublasDgemv");
}

}  // namespace

extern "C"
    [[gnu::visibility("default")]] const gpu_routines solve_gpu_routines{potrf, trsm, syrk, gemm, trsv, gemv};

}  // namespace examples::cholesky
