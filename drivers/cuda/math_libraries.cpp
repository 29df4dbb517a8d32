#include "math_libraries.hpp"

#include <cublas_v2.h>
#include <cusolverDn.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <string>

namespace sidus::detail {
namespace {

/// The three calls that both libraries have, with a status that is 0 on success.
template <class Handle, class Status>
class library {
 public:
  library(const std::string& file, const char* create_name, const char* bind_name, const char* destroy_name)
      : file_(file), module_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    // The loader's own search comes first, so that a library that the program links is the one that we use.
    if (module_ == nullptr) module_ = dlopen((SIDUS_CUDA_LIBDIR "/" + file).c_str(), RTLD_NOW | RTLD_LOCAL);
    find(create_, create_name);
    find(bind_, bind_name);
    find(destroy_, destroy_name);
  }

  [[nodiscard]] Handle open(cudaStream_t stream) const {
    Handle handle = nullptr;
    Status status = create_(&handle);
    if (status == Status{}) {
      status = bind_(handle, stream);
      if (status != Status{}) destroy_(handle);
    }
    if (status != Status{}) {
      throw error(fmt::format("{} could not make a handle: status {}", file_, static_cast<int>(status)));
    }
    return handle;
  }
  void close(Handle handle) const { destroy_(handle); }

 private:
  template <class Function>
  void find(Function*& function, const char* name) {
    function = module_ != nullptr ? reinterpret_cast<Function*>(dlsym(module_, name)) : nullptr;
    if (function == nullptr) throw error(fmt::format("cannot load {}: {}", file_, dlerror()));
  }

  std::string file_;
  void* module_;
  Status (*create_)(Handle*) = nullptr;
  Status (*bind_)(Handle, cudaStream_t) = nullptr;
  Status (*destroy_)(Handle) = nullptr;
};

// Never destroyed, since a static runtime may stop after they would have been.
const auto& cublas_library() {
  static const auto& loaded = *new library<cublasHandle_t, cublasStatus_t>(
      fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR), "cublasCreate_v2", "cublasSetStream_v2",
      "cublasDestroy_v2");
  return loaded;
}

const auto& cusolver_library() {
  static const auto& loaded = *new library<cusolverDnHandle_t, cusolverStatus_t>(
      fmt::format("libcusolver.so.{}", CUSOLVER_VER_MAJOR), "cusolverDnCreate", "cusolverDnSetStream",
      "cusolverDnDestroy");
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
