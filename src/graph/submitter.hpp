#pragma once

// Which of the program's threads a node was submitted for, so that its failure reaches that thread. What a
// CPU body or a callback submits belongs to the thread that submitted the task itself.

#include <atomic>
#include <cstdint>
#include <utility>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

/// 0 until the thread first needs a number. Unlike a `std::thread::id`, that does not pass to a later thread.
SIDUS_INTERNAL inline constinit thread_local std::uint32_t submitter_of_thread = 0;

[[nodiscard]] SIDUS_INTERNAL inline std::uint32_t current_submitter() {
  static constinit std::atomic<std::uint32_t> last{0};
  if (submitter_of_thread == 0) [[unlikely]]
    submitter_of_thread = ++last;
  return submitter_of_thread;
}

/// Makes this thread submit for another until the end of the scope.
class scoped_submitter {
 public:
  explicit scoped_submitter(std::uint32_t other) : before_(std::exchange(submitter_of_thread, other)) {}
  ~scoped_submitter() { submitter_of_thread = before_; }
  scoped_submitter(const scoped_submitter&) = delete;
  scoped_submitter& operator=(const scoped_submitter&) = delete;

 private:
  std::uint32_t before_;
};

}  // namespace sidus::detail
