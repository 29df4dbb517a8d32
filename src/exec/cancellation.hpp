#pragma once

// Which tasks the program has cancelled.
//
// A cancelled task takes its usual way through the graph, and fails where it would have started. So every
// transfer still happens, and ranks stay in step without a word. While nothing is cancelled, a task pays one
// load of a line that nobody writes.

#include <atomic>
#include <map>
#include <mutex>
#include <source_location>

#include "graph/failure.hpp"
#include "graph/node.hpp"

namespace sidus::detail {

/// Thread-safe.
class SIDUS_INTERNAL cancellation {
 public:
  /// Relaxed: a task that is made ready after the cancelling call is ordered behind it by the graph, and any
  /// other may start or not.
  [[nodiscard]] bool is_on() const { return on_.load(std::memory_order_relaxed); }

  void cancel(task_ref task, std::source_location where);
  /// Has a task that cannot have started yet fail for this reason instead.
  void refuse(task_ref task, const failure_ptr& why);
  void cancel_all(std::source_location where);
  /// A wait has seen everything end, so later tasks run again.
  void end();

  /// Why no task may start, or null.
  [[nodiscard]] failure_ptr of_all() {
    const std::lock_guard held(lock_);
    return all_;
  }
  /// Why a task that is about to start must not, or null. The caller holds it.
  [[nodiscard]] failure_ptr veto(node& task);

 private:
  /// A cancellation's failure is made once the task's name may be read.
  struct verdict {
    std::source_location where;
    failure_ptr why{};
  };

  void update() { on_.store(all_ != nullptr || !chosen_.empty(), std::memory_order_relaxed); }

  std::atomic<bool> on_{false};
  std::mutex lock_;
  failure_ptr all_;
  std::map<task_ref, verdict> chosen_;
};

}  // namespace sidus::detail
