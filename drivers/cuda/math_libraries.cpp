#include "math_libraries.hpp"

#include <cublas_v2.h>
#include <cusolverDn.h>
#include <fmt/core.h>

#include "cuda_library.hpp"

namespace sidus::detail {
namespace {

/// The three calls that both libraries have, with a status that is 0 on success.
template <class Handle, class Status>
class library {
 public:
  library(const char* name, int version, const char* create, const char* bind, const char* destroy)
      : name_(name),
        create_(reinterpret_cast<decltype(create_)>(load_cuda_function(name, version, create))),
        bind_(reinterpret_cast<decltype(bind_)>(load_cuda_function(name, version, bind))),
        destroy_(reinterpret_cast<decltype(destroy_)>(load_cuda_function(name, version, destroy))) {}

  [[nodiscard]] Handle open(cudaStream_t stream) const {
    Handle handle = nullptr;
    Status status = create_(&handle);
    if (status == Status{}) {
      status = bind_(handle, stream);
      if (status != Status{}) destroy_(handle);
    }
    if (status != Status{}) {
      throw error(fmt::format("lib{} could not make a handle: status {}", name_, static_cast<int>(status)));
    }
    return handle;
  }
  void close(Handle handle) const { destroy_(handle); }

 private:
  const char* name_;
  Status (*create_)(Handle*);
  Status (*bind_)(Handle, cudaStream_t);
  Status (*destroy_)(Handle);
};

// Never destroyed, since a static runtime may stop after they would have been.
const auto& cublas_library() {
  static const auto& loaded = *new library<cublasHandle_t, cublasStatus_t>(
      "cublas", CUBLAS_VER_MAJOR, "cublasCreate_v2", "cublasSetStream_v2", "cublasDestroy_v2");
  return loaded;
}

const auto& cusolver_library() {
  static const auto& loaded = *new library<cusolverDnHandle_t, cusolverStatus_t>(
      "cusolver", CUSOLVER_VER_MAJOR, "cusolverDnCreate", "cusolverDnSetStream", "cusolverDnDestroy");
  return loaded;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): a library that gave a handle is loaded already.
math_handles::~math_handles() {
  if (cusolver_ != nullptr) cusolver_library().close(cusolver_);
  if (cublas_ != nullptr) cublas_library().close(cublas_);
}

cublasContext* math_handles::cublas() {
  if (cublas_ == nullptr) cublas_ = cublas_library().open(stream_);
  return cublas_;
}

cusolverDnContext* math_handles::cusolver() {
  if (cusolver_ == nullptr) cusolver_ = cusolver_library().open(stream_);
  return cusolver_;
}

}  // namespace sidus::detail
