#pragma once

#include <chrono>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

/// While one lives, it hears of the waits of the thread that made it, except those of a body. An interpreter
/// uses it to give up its lock only if a call blocks, and to end a wait when the user interrupts it.
class SIDUS_INTERNAL wait_listener {
 public:
  /// How often a wait calls `check`.
  static constexpr std::chrono::milliseconds period{50};

  wait_listener();
  wait_listener(const wait_listener&) = delete;
  wait_listener& operator=(const wait_listener&) = delete;

  /// The calling thread's newest, or null.
  [[nodiscard]] static wait_listener* current();

  /// The thread is about to block.
  virtual void begin_wait() = 0;
  /// What this throws ends the wait. It may throw only where the caller knows that no destructor is waiting.
  virtual void check() = 0;

  /// The wait keeps this.
  std::chrono::steady_clock::time_point check_due{};

 protected:
  ~wait_listener();

 private:
  wait_listener* const enclosing_;
};

}  // namespace sidus::detail
