#pragma once

// Runs in which `operator new` fails. Sidus may then end the process, so each has one of its own.

#include <functional>

namespace sidus::test {

/// While it lives, this thread's allocations are the tester's own, or are not. The tester's never fail.
class own_allocations {
 public:
  explicit own_allocations(bool are_own = true);
  ~own_allocations();
  own_allocations(const own_allocations&) = delete;
  own_allocations& operator=(const own_allocations&) = delete;

 private:
  const bool before_;
};

enum class heap_ending { unharmed, survived, ended };

/// Calls `run`, which returns whether its fault struck, in a child process. If that leaks, or ends without
/// saying that memory ran out, prints what it said and ends this process. No other thread may exist.
/// Under the C interface, an uncaught `bad_alloc` says so too, and ended handles are kept for a while.
[[nodiscard]] heap_ending run_short_of_heap(const std::function<bool()>& run, bool c_api);

}  // namespace sidus::test
