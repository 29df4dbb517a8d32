#pragma once

#include <span>
#include <vector>

#include "exec/step_placement.hpp"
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
  [[nodiscard]] node_access contribute(open_reduction& group) override;
  void end_reduction(std::unique_ptr<open_reduction> group, data& target) override;
  void prepare_for_views(data& parent, std::source_location where) override;
  [[nodiscard]] bool has_devices_for(const data& parent) const override;
  [[nodiscard]] bool has_devices() const override { return parts_.workers.device_count() != 0; }

  /// Says where the node that the next steps are for may run, and what it uses. With no uses, it needs all
  /// that they leave.
  void plan_for(place_set places, std::span<const use> uses = {}) {
    user_places_ = places;
    user_uses_ = uses;
  }
  /// Comes after a contribution to the group is linked.
  void note_contribution(open_reduction& group);
  /// Has one more node launched with the steps.
  void launch_later(linked_node linked) { linked_.push_back(linked); }

 private:
  [[nodiscard]] next_user user_of(const data& member) const;
  [[nodiscard]] linked_node link_step(const plan_step& step) const;

  const graph_parts& parts_;
  std::vector<linked_node> linked_;
  place_set user_places_ = every_place;
  std::span<const use> user_uses_;
};

}  // namespace sidus::detail
