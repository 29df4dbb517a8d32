#pragma once

// The C API between starpu_init and starpu_shutdown: the engine beneath it, and its workers as C programs
// number them. No exception may leave a C function, and misuse ends the process with a message.

#include <starpu.h>

#include <array>
#include <atomic>
#include <bitset>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail::capi {

class task_observer;

using worker_set = std::bitset<STARPU_NMAXWORKERS>;

/// The site of a C call that does not pass its file and line.
inline constexpr std::source_location nowhere{};

struct worker_entry {
  starpu_worker_archtype type;
  /// A CUDA device may show as several workers, one for each of its first streams.
  worker engine_worker;
  unsigned stream_index;
  /// Its memory node, which is the engine's `memory_id`.
  unsigned node;
  int devid;
  std::string name;
  // Null for a CPU. `queue` is a `cuda_queue*` or an `opencl_queue*`.
  accelerator* device;
  stream* line;
  void* queue;
};

struct session {
  std::shared_ptr<engine> runtime;
  /// Null if a C++ program lent its runtime.
  std::unique_ptr<sidus::runtime> owned;
  sidus::runtime* facade = nullptr;
  /// With the environment applied.
  starpu_conf conf{};
  /// The name that was asked for, or "lws".
  std::string policy_name;

  /// CUDA, then OpenCL, then CPUs.
  std::vector<worker_entry> workers;
  worker_set everyone;
  // By `processor`.
  std::array<worker_set, processor_kinds> of_kind{};
  std::array<int, processor_kinds> first_worker{};
  std::array<int, processor_kinds> streams{1, 1, 1};
  /// The host, each device, and then the disks.
  std::atomic<unsigned> memory_nodes{1};

  /// In the order in which they are called. They change only at the start.
  std::vector<task_observer*> observers;
  /// How many reasons they have to see every task. While there is one, every task has a `job`.
  std::atomic<int> reasons_to_observe{0};
  /// For a layer above. It is called when no task is left, before any subsystem stops.
  void (*before_shutdown)() = nullptr;
  /// Whether a task waits for a tag or a declared predecessor.
  alignas(cache_line) std::atomic<bool> has_closed_gates{false};

  [[nodiscard]] bool is_device(unsigned node) const {
    return node != 0 && node <= runtime->workers().device_count();
  }
  [[nodiscard]] node::device_notes all_streams() const {
    return {.streams = {static_cast<std::uint16_t>((1U << streams[1]) - 1), 1}};
  }
};

/// Null while the C API is not started.
SIDUS_INTERNAL extern session* running;

/// While one lives, the refusals of its thread begin with a task's file, line and name.
class SIDUS_INTERNAL refusal_subject {
 public:
  /// A null function leaves the refusals without a subject.
  refusal_subject(label (*describe)(const void* task), const void* task)
      : describe_(describe), task_(task), outer_(std::exchange(innermost, this)) {}
  ~refusal_subject() { innermost = outer_; }
  refusal_subject(const refusal_subject&) = delete;
  refusal_subject& operator=(const refusal_subject&) = delete;

  [[nodiscard]] static std::optional<label> current();

 private:
  static constinit thread_local const refusal_subject* innermost;

  label (*describe_)(const void*);
  const void* task_;
  const refusal_subject* outer_;
};

/// Prints "function: text" and aborts.
[[noreturn]] SIDUS_INTERNAL void refuse(const char* function, std::string_view text);

[[nodiscard]] inline session& current(const char* function = __builtin_FUNCTION()) {
  if (running == nullptr) [[unlikely]]
    refuse(function, "call starpu_init first, and this before starpu_shutdown");
  return *running;
}

/// Whether this thread is in a kernel or a callback. Those of another runtime do not count, and may block.
[[nodiscard]] inline bool is_in_kernel_or_callback() {
  return this_thread.inside_runtime && (running == nullptr || !running->runtime->waits().may_wait());
}

/// Refuses a blocking call there, and in a forked child.
inline void require_may_block(const char* function = __builtin_FUNCTION()) {
  if (running != nullptr && running->runtime->threads().is_inherited())
    refuse(function, "starpu_init was called before this process was forked; call it again in the child");
  if (!is_in_kernel_or_callback()) return;
  skip_exit_handler_in_body();
  refuse(function, "a kernel or a callback may not block");
}

/// Turns what the engine throws into a refusal.
template <class Call>
decltype(auto) guarded(Call&& call, const char* function = __builtin_FUNCTION()) noexcept {
  try {
    return call();
  } catch (const std::exception&) {
    refuse(function, text_of(std::current_exception()));
  }
}

/// Refuses an id that is no worker's.
[[nodiscard]] SIDUS_INTERNAL const worker_entry& worker_at(int id,
                                                           const char* function = __builtin_FUNCTION());
/// The engine's team for some workers, and the streams that they have.
struct worker_choice {
  team* members;
  node::device_notes streams;
};
[[nodiscard]] worker_choice worker_choice_of(session& now, const worker_set& workers);

/// Calls a function on a worker's thread, as that worker, and returns at once. Waits for tasks cover it.
/// Those of one worker with one priority run in the order of the calls. A device's stream is drained
/// afterwards.
void run_on_worker(int id, std::function<void()> function, int priority = 0);

/// Resumes a node, at once unless such calls are nested too deeply on this thread.
void readmit_soon(node& held);
void complete_soon(node& held);

/// A whole number from the environment. Refuses anything else.
[[nodiscard]] std::optional<int> integer_variable(const char* name, int least = -1);
/// A switch from the environment: a word such as `on`, or a number, which is on unless it is 0.
[[nodiscard]] SIDUS_INTERNAL bool is_switched_on(const char* name, bool by_default = false);

}  // namespace sidus::detail::capi
