#pragma once

#include <cuda_runtime_api.h>

#include <sidus/cuda.hpp>

namespace sidus::detail {

/// One stream's cuBLAS and cuSOLVER handles. Each library is loaded when its handle is first wanted: together
/// they are a gigabyte, and most programs need neither. Throws `error` if that fails.
class math_handles {
 public:
  explicit math_handles(cudaStream_t stream) : stream_(stream) {}
  ~math_handles();
  math_handles(const math_handles&) = delete;
  math_handles& operator=(const math_handles&) = delete;

  [[nodiscard]] cublasContext* cublas();
  [[nodiscard]] cusolverDnContext* cusolver();

 private:
  cudaStream_t stream_;
  cublasContext* cublas_ = nullptr;
  cusolverDnContext* cusolver_ = nullptr;
};

}  // namespace sidus::detail
