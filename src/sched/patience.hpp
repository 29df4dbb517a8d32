#pragma once

#include <cstdint>

#include "base/sync.hpp"
#include "sched/thread_registry.hpp"

namespace sidus::detail {

/// For waits that may never end: it runs out when no task has run or ended for a while. A long task is no
/// stall.
class patience {
 public:
  patience(const thread_registry& threads, clock::duration limit) : threads_(threads), limit_(limit) {}

  [[nodiscard]] bool has_run_out() {
    const std::uint64_t finished = threads_.finished();
    if (std::exchange(finished_, finished) != finished || threads_.any_working()) since_ = clock::now();
    return clock::now() - since_ > limit_;
  }

 private:
  const thread_registry& threads_;
  clock::duration limit_;
  std::uint64_t finished_ = 0;
  clock::time_point since_ = clock::now();
};

}  // namespace sidus::detail
