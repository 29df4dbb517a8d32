#pragma once

// A body that waits keeps its place on the worker's stack, and the worker runs other bodies on top of it.
// Each of those is promised a whole stack. So a worker has some room for nesting beyond that, and once the
// room is used up it goes on in a new thread, which acts as the worker while the old one sleeps.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include <sidus/label.hpp>

#include "base/runtime_thread.hpp"

namespace sidus::detail {

class worker_stack {
 public:
  static constexpr std::size_t nesting_bytes = std::size_t{4} << 20;

  /// A CPU worker's thread calls this first.
  static void measure();

  /// Whether another body needs a new stack. False on other threads.
  [[nodiscard]] static bool is_low() { return here() < bounds.low; }
  /// Calls a function on a new stack, or on this one if the worker has too many or the system refuses.
  static void extend(const std::function<void()>& function) noexcept;

  /// Throws `error` if the stack is about to overflow, and so `child` must not be started.
  static void require_room(std::string_view child, std::source_location where) {
    if (here() < bounds.critical) [[unlikely]]
      refuse(child, where);
  }

 private:
  struct marks {
    std::uintptr_t low;
    std::uintptr_t critical;
    /// How many stacks lie beneath this one.
    unsigned earlier_stacks;
  };

  [[gnu::always_inline]] static std::uintptr_t here() {
    return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  }
  [[noreturn]] static void refuse(std::string_view child, std::source_location where);

  static inline constinit thread_local marks bounds{};
};

}  // namespace sidus::detail
