#pragma once

#include <span>
#include <vector>

#include "exec/graph_planner.hpp"

namespace sidus::detail {

class outside_events;
class subtasks;

/// Checks a submission, and puts its node in the graph. A task that only reads and writes plain handles never
/// meets the planner. Whatever throws leaves the graph as it was. Thread-safe.
class SIDUS_INTERNAL task_submitter {
 public:
  struct collaborators {
    const engine* owner;
    thread_registry& threads;
    const worker_inventory& workers;
    node_builder& builder;
    executor& flow;
    scheduler& scheduling;
    admission& memory;
    handle_factory& handles;
    graph_planner& plans;
    subtasks& nested;
    outside_events& events;
    /// Whether every handle is checked, and not only those that look wrong.
    bool checks_handles;
    /// Whether the runtime with this serial has yet to stop.
    bool (*is_running)(std::uint64_t serial);
  };
  explicit task_submitter(const collaborators& with) : with_(with) {}

  task submit(const submission& wanted);
  template <class Operation>
  task submit_operation(Operation operation, const label& name, std::span<const use> uses,
                        std::span<const task> after = {}) {
    return with_.flow.launch(link_operation(std::move(operation), name, uses, after));
  }
  /// Throws what `submit` would for the task's workers, edges, scratch and reductions, and leaves its closure
  /// alone.
  void check(const submission& wanted);

  /// Puts a node in the graph, and leaves it to the caller to launch. `processors` has the kinds that are to
  /// run it, which have workers, or none for an operation.
  [[nodiscard]] linked_node link(const submission& wanted, std::uint8_t processors);
  template <class Operation>
  [[nodiscard]] linked_node link_operation(Operation operation, const label& name, std::span<const use> uses,
                                           std::span<const task> after = {}) {
    return link({name, &type_of_operation<Operation>, &operation, uses, 0, {}, after.data(), after.size()},
                0);
  }
  /// The same under a rule. Such a node is never issued ahead.
  [[nodiscard]] linked_node link_by_rule(const submission& wanted, std::uint8_t processors, link_rule& rule);
  /// The tasks that a submission is to run after. Throws `error` for those of another runtime.
  [[nodiscard]] std::vector<task_ref> edges_of(const submission& wanted) const;

 private:
  [[nodiscard]] inline linked_node link(thread_state& me, const submission& wanted, std::uint8_t processors);
  [[nodiscard]] std::uint64_t link_with_care(thread_state& me, node& fresh, const submission& wanted,
                                             const link_rule* rule = nullptr);
  /// Null unless the submission names workers. It then takes the kinds that those lack out of `processors`.
  [[nodiscard]] team* team_for(const submission& wanted, std::uint8_t& processors) const {
    const bool is_chosen =
        wanted.workers.group != nullptr || wanted.workers.pinned || wanted.workers.cores != 0;
    return is_chosen ? with_.scheduling.team_for(wanted, processors) : nullptr;
  }

  const collaborators with_;
};

}  // namespace sidus::detail
