#pragma once

#include <atomic>
#include <span>

#include "graph/operation.hpp"
#include "sched/shuffler.hpp"
#include "sched/thread_registry.hpp"

namespace sidus::detail {

class admission;

/// Turns a submission into a node. Thread-safe.
class node_builder {
 public:
  /// With `allows_shortcut`, plain CPU tasks may bypass the scheduler's policy.
  node_builder(thread_registry& threads, admission& memory, const settings& wanted, bool allows_shortcut);

  /// Moves the closure into a new node, which is not linked. `processors` has the kinds that have both a body
  /// and a worker, and `workers` is null for all of those.
  [[nodiscard]] node& build(thread_state& me, const submission& wanted, std::uint8_t processors,
                            team* workers);
  /// Gives back a node that could not be linked.
  static void abandon(thread_state& me, node& built) noexcept;

  /// Builds and links a node with no check and no planning: for the planner's steps, and for handles that
  /// only the engine knows.
  [[nodiscard]] linked_node link(const submission& wanted, std::uint8_t processors,
                                 std::span<const task_ref> after = {});
  template <class Operation>
  [[nodiscard]] linked_node link_operation(Operation operation, const label& name, std::span<const use> uses,
                                           std::span<const task_ref> after = {}) {
    return link({name, &type_of_operation<Operation>, &operation, uses, 0}, 0, after);
  }

  /// While the changes add up to more than 0, new tasks are searched for watched handles (task_meter.hpp).
  void count_meter_users(int change) { probes_.fetch_add(change, std::memory_order_relaxed); }

 private:
  thread_registry& threads_;
  admission& admission_;
  const bool allows_shortcut_;
  /// Whether the program's tasks are checked or shuffled.
  const bool probes_tasks_;
  /// One if they are, and one for each user of meters, so that a plain task makes one test for all of that.
  std::atomic<int> probes_{probes_tasks_ ? 1 : 0};
  /// Numbers the tasks that have a device body.
  alignas(cache_line) std::atomic<std::uint64_t> device_tasks_{0};
  shuffler shuffler_;
};

[[nodiscard]] inline bool is_read_or_write(mode how) { return how <= mode::read_write; }

}  // namespace sidus::detail
