#pragma once

// CUDA bodies. This header needs neither nvcc nor the toolkit: only kernels do.

#include <cstddef>
#include <type_traits>
#include <utility>

#include <sidus/batch.hpp>
#include <sidus/detail/export.hpp>
#include <sidus/sidus.hpp>

// What cudaStream_t, cudaEvent_t, cublasHandle_t and cusolverDnHandle_t point to.
struct CUstream_st;
struct CUevent_st;
struct cublasContext;
struct cusolverDnContext;

namespace sidus {

/// Where a CUDA body puts its work. Its device is current on the calling thread. Bodies that get different
/// queues may run at the same time, so keep workspaces by stream.
class cuda_queue {
 public:
  /// The task ends when this stream has run what the body enqueued. Work on other streams is not ordered.
  [[nodiscard]] virtual CUstream_st* stream() = 0;
  /// Handles that are bound to `stream()`. The library is loaded at the first call.
  [[nodiscard]] virtual cublasContext* cublas() = 0;
  [[nodiscard]] virtual cusolverDnContext* cusolver() = 0;

 protected:
  ~cuda_queue() = default;
};

namespace detail {

// Each copy of the CUDA runtime keeps its own last error, so only code in the program can see the program's
// failed launches. The references are weak: they are null in a program that links no CUDA runtime.
[[gnu::weak]] int program_cuda_error() __asm__("cudaGetLastError");
[[gnu::weak]] const char* program_cuda_error_text(int code) __asm__("cudaGetErrorString");

struct cuda_processor {
  static constexpr part role = body_on(processor::cuda);
  template <class T, std::size_t Rank>
  using view_type = view<T, Rank>;

  template <class Function, class... Values>
  static void call(Function& function, void* queue, Values&&... values) {
    constexpr bool fits = std::is_invocable_v<Function&, cuda_queue&, Values...>;
    static_assert(fits, "sidus: a CUDA body takes a cuda_queue&, then one view for each access, in order");
    const bool checked = &program_cuda_error != nullptr && &program_cuda_error_text != nullptr;
    if (checked) program_cuda_error();  // Forgets what an earlier body left behind when it threw.
    if constexpr (fits) function(*static_cast<cuda_queue*>(queue), std::forward<Values>(values)...);
    if (const int code = checked ? program_cuda_error() : 0; code != 0) {
      throw error(std::string("CUDA: ") + program_cuda_error_text(code));
    }
  }
};

}  // namespace detail

/// A body for CUDA devices: `function(queue, views..., arguments...)`. It is host code that enqueues work on
/// the queue's stream and returns without waiting. Its views point to device memory.
template <class Function>
[[nodiscard]] detail::body<detail::cuda_processor, std::decay_t<Function>> on_cuda(Function&& function) {
  return {std::forward<Function>(function)};
}

/// What a CUDA batch body gets in place of a view or an argument of type `T`.
template <class T>
using cuda_batch = batch<T, detail::cuda_processor>;

/// A body for many like tasks at once: `function(queue, batches...)`, with a `cuda_batch` for each access and
/// then for each argument. A device gathers independent tasks that have one name, one shape and equal
/// captures in `function`, so what differs between tasks belongs in `arguments`. A lone task goes to the
/// `on_cuda` body if there is one. If `function` throws, every task of the batch fails.
template <class Function>
[[nodiscard]] detail::batch_body<detail::cuda_processor, std::decay_t<Function>> on_cuda_batch(
    Function&& function) {
  return {std::forward<Function>(function)};
}

/// A task, for `after`, that ends when a CUDA event which the program has recorded is complete. Until then
/// the program must neither destroy the event nor record it again. If CUDA reports an error, the task fails
/// as an `event` does. A wait for everything waits for it. Throws `error` if the runtime has no CUDA device.
SIDUS_API task when_complete(runtime& owner, const label& name, CUevent_st* recorded);

}  // namespace sidus
