#pragma once

#include <cstdint>
#include <utility>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

struct thread_state;

/// What the calling thread is doing.
struct thread_context {
  /// The runtime that this thread used last, and its state there.
  std::uint64_t runtime = 0;
  thread_state* state = nullptr;
  /// Set on the runtime's own threads and during callbacks, where a wait could be a wait for oneself.
  bool inside_runtime = false;
  /// Whether a runtime started this thread, and which one, once the thread has a state there.
  bool is_runtimes = false;
  std::uint64_t home_runtime = 0;
  thread_state* home_state = nullptr;
  /// Set on a thread that acts as another (sched/worker_stack.hpp).
  const void* identity = nullptr;
};

// No variable of Sidus may ask for a TLS model: tls_descriptors.cpp says why.
SIDUS_INTERNAL inline constinit thread_local thread_context this_thread;

/// Tells the calling thread from all others that are alive.
[[nodiscard]] inline const void* thread_identity() {
  return this_thread.identity != nullptr ? this_thread.identity : &this_thread;
}

/// Sets a flag until the end of the scope.
class scoped_flag {
 public:
  explicit scoped_flag(bool& flag) : flag_(flag), before_(std::exchange(flag, true)) {}
  ~scoped_flag() { flag_ = before_; }
  scoped_flag(const scoped_flag&) = delete;
  scoped_flag& operator=(const scoped_flag&) = delete;

 private:
  bool& flag_;
  bool before_;
};

}  // namespace sidus::detail
