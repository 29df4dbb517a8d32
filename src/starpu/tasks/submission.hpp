#pragma once

// From a C task to a node in the graph.

#include <span>

#include "starpu/tasks/work.hpp"

namespace sidus::detail::capi {

/// Returns what starpu_task_submit does.
[[nodiscard]] int submit_task(starpu_task& task);

/// What the argument of a light task's closure is.
enum class light_argument : std::uint8_t {
  borrowed,
  /// A block that ends with the task.
  owned,
  /// The `argument_list`, whose values the node is to carry.
  carried,
};

/// Submits a light task, and returns true, unless it needs more than that or has no worker.
[[nodiscard]] bool submit_light(work& closure, light_argument argument,
                                std::span<const starpu_data_descr> buffers, int priority,
                                std::source_location where);

}  // namespace sidus::detail::capi
