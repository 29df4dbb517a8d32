#pragma once

// Finds the NUMA node that has most of a task's data, and that node's queue.
//
// A handle's node is learned once: from the system if its host buffer holds a value, and otherwise from the
// worker that first writes it. It only guides choices, so every access to it is relaxed.

#include <memory>
#include <vector>

#include "machine/core_budget.hpp"
#include "sched/shared_queues.hpp"

namespace sidus::detail {

class numa_homes {
 public:
  /// Smaller values are as likely to be in a cache as in their node's memory.
  static constexpr std::size_t large_bytes = std::size_t{128} << 10;

  /// Null unless the workers are bound to several nodes.
  [[nodiscard]] static std::unique_ptr<numa_homes> make(const std::vector<thread_plan>& workers,
                                                        shared_queues& queues);

  /// For a ready task. `unknown_node` if it has no large value on a node that has workers.
  [[nodiscard]] int home_of(node& task) const;
  [[nodiscard]] shared_queue& queue_of(int home) const { return *queues_[static_cast<std::size_t>(home)]; }
  /// A worker of that node is about to run the task.
  static void note_use(node& task, int numa_node);

 private:
  /// By node; null for those without workers.
  std::vector<shared_queue*> queues_;
};

}  // namespace sidus::detail
