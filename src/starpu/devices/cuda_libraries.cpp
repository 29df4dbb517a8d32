// The handles of CUDA's libraries. Each CUDA worker has its own, bound to its stream, and all other threads
// share one set, on the default stream. A handle is made at its first use, and ends with the runtime.

#include <starpu_cublasLt.h>
#include <starpu_cublas_v2.h>
#include <starpu_cusolver.h>
#include <starpu_cusparse.h>

#include <array>
#include <mutex>
#include <utility>

#include "starpu/devices/cuda_access.hpp"
#include "starpu/devices/subsystems.hpp"

// From cuBLAS's older header, which cannot be included beside the newer one.
extern "C" cublasStatus_t cublasInit();
extern "C" cublasStatus_t cublasSetKernelStream(cudaStream_t stream);

namespace capi = sidus::detail::capi;

namespace {

/// The handles of one kind. All the libraries make, bind and destroy theirs alike, and give 0 for success.
class library_handles {
 public:
  /// `bind` is null for a library without streams.
  constexpr library_handles(const char* library, int version, const char* create, const char* bind,
                            const char* destroy)
      : library_(library), version_(version), create_(create), bind_(bind), destroy_(destroy) {}

  /// Null if there is no CUDA worker.
  template <class Handle>
  [[nodiscard]] Handle local() {
    if (capi::running == nullptr || starpu_cuda_worker_get_count() == 0) return nullptr;
    if (sidus::cuda_queue* queue = capi::local_cuda_queue()) {
      void*& own = of_worker_[starpu_worker_get_id_check()];
      if (own == nullptr) own = open(queue->stream());
      return static_cast<Handle>(own);
    }
    const std::lock_guard held(lock_);
    if (shared_ == nullptr) shared_ = open(nullptr);
    return static_cast<Handle>(shared_);
  }

  void close(capi::session& now) {
    for (std::size_t id = 0; id != now.workers.size(); ++id) {
      if (void* handle = std::exchange(of_worker_[id], nullptr))
        now.workers[id].device->while_current([&] { (void)call(destroy_, handle); });
    }
    if (void* handle = std::exchange(shared_, nullptr)) (void)call(destroy_, handle);
  }

 private:
  template <class... Arguments>
  [[nodiscard]] int call(const char* name, Arguments... arguments) const {
    void* function = capi::find_cuda_function(library_, version_, name);
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  [[nodiscard]] void* open(cudaStream_t stream) const {
    void* handle = nullptr;
    int status = call(create_, &handle);
    if (status == 0 && bind_ != nullptr) status = call(bind_, handle, stream);
    if (status != 0) capi::refuse(create_, fmt::format("it failed with status {}", status));
    return handle;
  }

  const char* library_;
  int version_;
  const char* create_;
  const char* bind_;
  const char* destroy_;
  /// Only that worker touches its entry while tasks run.
  std::array<void*, STARPU_NMAXWORKERS> of_worker_{};
  std::mutex lock_;
  void* shared_ = nullptr;
};

// A worker's cuBLAS and dense cuSOLVER handles are its queue's, so that C++ bodies share them.
constinit library_handles blas_handles("cublas", CUBLAS_VER_MAJOR, "cublasCreate_v2", nullptr,
                                       "cublasDestroy_v2");
constinit library_handles dense_solver_handles("cusolver", CUSOLVER_VER_MAJOR, "cusolverDnCreate", nullptr,
                                               "cusolverDnDestroy");
constinit library_handles blas_lt_handles("cublasLt", CUBLAS_VER_MAJOR, "cublasLtCreate", nullptr,
                                          "cublasLtDestroy");
constinit library_handles sparse_solver_handles("cusolver", CUSOLVER_VER_MAJOR, "cusolverSpCreate",
                                                "cusolverSpSetStream", "cusolverSpDestroy");
constinit library_handles refactoring_handles("cusolver", CUSOLVER_VER_MAJOR, "cusolverRfCreate", nullptr,
                                              "cusolverRfDestroy");
constinit library_handles sparse_handles("cusparse", CUSPARSE_VER_MAJOR, "cusparseCreate",
                                         "cusparseSetStream", "cusparseDestroy");

/// Makes handles before tasks fill the device. A library that the program does not link is left unloaded.
void prepare_library(const char* symbol, void (*prepare)(void*)) {
  if (capi::running != nullptr && starpu_cuda_worker_get_count() != 0 &&
      dlsym(RTLD_DEFAULT, symbol) != nullptr) {
    starpu_execute_on_each_worker(prepare, nullptr, STARPU_CUDA);
  }
}

}  // namespace

void capi::stop_cuda_libraries(session& now) {
  for (library_handles* each : {&blas_handles, &dense_solver_handles, &blas_lt_handles,
                                &sparse_solver_handles, &refactoring_handles, &sparse_handles})
    each->close(now);
}

cublasHandle_t starpu_cublas_get_local_handle() {
  sidus::cuda_queue* queue = capi::local_cuda_queue();
  if (queue == nullptr) return blas_handles.local<cublasHandle_t>();
  return capi::guarded([&] { return queue->cublas(); });
}

cusolverDnHandle_t starpu_cusolverDn_get_local_handle() {
  sidus::cuda_queue* queue = capi::local_cuda_queue();
  if (queue == nullptr) return dense_solver_handles.local<cusolverDnHandle_t>();
  return capi::guarded([&] { return queue->cusolver(); });
}

cublasLtHandle_t starpu_cublasLt_get_local_handle() { return blas_lt_handles.local<cublasLtHandle_t>(); }

cusolverSpHandle_t starpu_cusolverSp_get_local_handle() {
  return sparse_solver_handles.local<cusolverSpHandle_t>();
}

cusolverRfHandle_t starpu_cusolverRf_get_local_handle() {
  return refactoring_handles.local<cusolverRfHandle_t>();
}

cusparseHandle_t starpu_cusparse_get_local_handle() { return sparse_handles.local<cusparseHandle_t>(); }

void starpu_cublas_set_stream() {
  sidus::cuda_queue* queue = capi::local_cuda_queue();
  if (queue == nullptr) return;
  const cublasStatus_t status =
      SIDUS_CUDA_FUNCTION("cublas", CUBLAS_VER_MAJOR, cublasSetKernelStream)(queue->stream());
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

void starpu_cublasLt_init() {
  prepare_library("cublasLtCreate", [](void*) { starpu_cublasLt_get_local_handle(); });
}

void starpu_cusolver_init() {
  prepare_library("cusolverDnCreate", [](void*) { starpu_cusolverDn_get_local_handle(); });
}

void starpu_cusparse_init() {
  prepare_library("cusparseCreate", [](void*) { starpu_cusparse_get_local_handle(); });
}

// Handles last until starpu_shutdown.
void starpu_cublas_shutdown() {}
void starpu_cublasLt_shutdown() {}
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
