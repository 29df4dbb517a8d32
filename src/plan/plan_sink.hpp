#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <source_location>
#include <vector>

#include "plan/handle_plan.hpp"

namespace sidus::detail {

/// A node that the planner puts before a task.
struct plan_step {
  enum class action : std::uint8_t {
    /// Orders the nodes around it. If it changes the standing of a view, the handles that it writes give up
    /// their value.
    fence,
    /// Brings the parent's value to the host, where its children then have it.
    open_view,
    /// The same from the children to the parent.
    close_view,
    /// Gives the side that it writes the value of the side that it reads, in whichever memory is nearest.
    change_view,
    /// Leaves the handle without a value.
    discard,
    /// Also frees its buffers.
    free,
  };

  action what;
  /// The handle, and then the children of the view if there is one.
  std::vector<use> uses;
  std::source_location where;
  /// If it changes the standing of a view, the view's standing before the step.
  std::optional<partition_state::standing> before{};
  /// Where those children lie, if devices can copy them.
  std::shared_ptr<const tiling> tiles{};
  /// Set if the children of another view, which the value leaves, stand in place of the handle. `before` is
  /// then that view's.
  std::shared_ptr<const tiling> left_tiles{};
};

/// Carries out the planner's decisions, in the order of the calls. The planner's lock is held, so a sink must
/// not run the program's code.
class plan_sink {
 public:
  /// It leaves `has_value` as it is, even in the handles that the step writes.
  virtual void add(const plan_step& step) = 0;
  [[nodiscard]] virtual std::unique_ptr<open_reduction> begin_reduction(data& target,
                                                                        const reduction_rule& rule) = 0;
  /// What the next contribution to a group of this sink's names in place of the handle.
  [[nodiscard]] virtual node_access contribute(open_reduction& group) { return group.next_contribution(); }
  /// Folds the contributions into the handle.
  virtual void end_reduction(std::unique_ptr<open_reduction> group, data& target) = 0;
  /// Comes before a handle gets a view. Throws `error` if there is no room for its host buffer.
  virtual void prepare_for_views(data& parent, std::source_location where) = 0;
  /// Whether some device may carry out a `change_view` in the family of this handle.
  [[nodiscard]] virtual bool has_devices_for(const data& /*parent*/) const { return false; }
  /// Whether it is worth finding out where the children of a view lie.
  [[nodiscard]] virtual bool has_devices() const { return false; }

 protected:
  ~plan_sink() = default;
};

}  // namespace sidus::detail
