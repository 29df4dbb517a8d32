#pragma once

// Every thread that Sidus starts is a `runtime_thread`, so that it gets on with the rest of the process.

#include <pthread.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

/// Blocks, on the calling thread and until the end of the scope, the signals that are sent to the process as
/// a whole. Threads that a library starts meanwhile inherit that, and so leave them to the program's threads.
/// Signals that a thread brings on itself, such as SIGSEGV and SIGPIPE, and profilers' timers are not
/// touched.
class SIDUS_INTERNAL blocked_signals {
 public:
  blocked_signals();
  ~blocked_signals();
  blocked_signals(const blocked_signals&) = delete;
  blocked_signals& operator=(const blocked_signals&) = delete;

  [[nodiscard]] const sigset_t& before() const { return before_; }

 private:
  sigset_t before_{};
};

/// Like `std::thread`, but with at least 8 MiB of stack whatever `ulimit -s` says, and with `blocked_signals`
/// for all its life.
class SIDUS_INTERNAL runtime_thread {
 public:
  runtime_thread() = default;
  /// Throws `error` if the system refuses another thread.
  explicit runtime_thread(std::function<void()> run, std::size_t extra_stack_bytes = 0);
  /// Detaches a thread that was not joined.
  ~runtime_thread() { detach(); }
  runtime_thread(runtime_thread&& other) noexcept;
  runtime_thread& operator=(runtime_thread&& other) noexcept;

  /// False in a forked child, which has none of its parent's threads.
  [[nodiscard]] bool joinable() const;
  /// These do nothing unless the thread is `joinable`.
  void join();
  void detach();

 private:
  std::optional<pthread_t> id_;
  std::uint32_t fork_depth_ = 0;
};

}  // namespace sidus::detail
