#pragma once

#include <optional>
#include <span>
#include <vector>

#include "exec/graph_sink.hpp"
#include "plan/planner.hpp"

namespace sidus::detail {

/// Runs the planner with the graph as its sink. Each function is one turn; plan/planner.hpp has their
/// contracts. Thread-safe.
class SIDUS_INTERNAL graph_planner {
 public:
  explicit graph_planner(const graph_parts& parts) : parts_(parts) {}

  /// For a caller that plans several things at once. Its steps are launched after the lock is dropped.
  struct turn {
    explicit turn(graph_planner& owner) : sink(owner.parts_), plan(owner.state_, sink) {}

    graph_sink sink;
    planner plan;
  };

  /// Links a node that was built from `uses`, and returns its hold.
  [[nodiscard]] std::uint64_t link(node& fresh, std::span<const use> uses, std::span<const task_ref> after);
  /// Throws the errors that `link` would.
  void check(std::span<const use> uses, const label& user);
  /// Links a node that only reads, unless there is no value.
  [[nodiscard]] std::optional<linked_node> link_hint(const submission& wanted, std::uint8_t processors);
  /// Links what a reader would have to wait for. `for_host` says that it is known to be on the host.
  void settle(data& target, std::source_location where, bool for_host = false);
  void discard(data& target, std::source_location where, bool frees = false);

  [[nodiscard]] bool has_value(data& target);
  /// Whether only some of its elements have one.
  [[nodiscard]] bool is_patchy(data& target);
  /// As in plan/pending_accesses.hpp.
  [[nodiscard]] bool is_busy(data& target, bool writes);
  [[nodiscard]] std::vector<task_ref> pending_accesses(data& target, mode how);

  void attach(partition_state& view, data& parent, std::source_location where);
  void retire(partition_state& view);
  void dissolve(std::span<data* const> targets);

 private:
  const graph_parts& parts_;
  planner_state state_;
};

}  // namespace sidus::detail
