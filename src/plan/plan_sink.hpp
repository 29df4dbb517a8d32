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
    /// Does nothing but order the nodes around it.
    fence,
    /// Brings the parent's value to the host, where its children then have it.
    open_view,
    /// The same from the children to the parent.
    close_view,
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
};

/// Carries out the planner's decisions, in the order of the calls. The planner's lock is held, so a sink must
/// not run the program's code.
class plan_sink {
 public:
  /// It leaves `has_value` as it is, even in the handles that the step writes.
  virtual void add(const plan_step& step) = 0;
  [[nodiscard]] virtual std::unique_ptr<open_reduction> begin_reduction(data& target,
                                                                        const reduction_rule& rule) = 0;
  /// Folds the contributions into the handle.
  virtual void end_reduction(std::unique_ptr<open_reduction> group, data& target) = 0;
  /// Comes before a handle gets a view. Throws `error` if there is no room for its host buffer.
  virtual void prepare_for_views(data& parent, std::source_location where) = 0;

 protected:
  ~plan_sink() = default;
};

}  // namespace sidus::detail
