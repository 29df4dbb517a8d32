#pragma once

#include <optional>
#include <vector>

#include "exec/graph_parts.hpp"
#include "plan/plan_sink.hpp"

namespace sidus::detail {

/// Links the steps of one turn of the planner into the graph. It launches them when it ends, which may run
/// the program's code, so it outlives that turn.
class graph_sink final : public plan_sink {
 public:
  explicit graph_sink(const graph_parts& parts) : parts_(parts) {}
  ~graph_sink();
  graph_sink(const graph_sink&) = delete;
  graph_sink& operator=(const graph_sink&) = delete;

  void add(const plan_step& step) override;
  [[nodiscard]] std::unique_ptr<open_reduction> begin_reduction(data& target,
                                                                const reduction_rule& rule) override;
  void end_reduction(std::unique_ptr<open_reduction> group, data& target) override;
  void prepare_for_views(data& parent, std::source_location where) override;

  /// Comes after a contribution to the group is linked.
  void note_contribution(open_reduction& group);
  /// Has one more node launched with the steps.
  void launch_later(linked_node linked) { linked_.push_back(linked); }

 private:
  const graph_parts& parts_;
  std::vector<linked_node> linked_;
};

/// If a blocked node changes the standing of a view, the one that it will find. Such a node names the parent
/// and then the children.
[[nodiscard]] SIDUS_INTERNAL std::optional<partition_state::standing> standing_before(node& blocked);

}  // namespace sidus::detail
