#pragma once

// Runs many rounds of a `lane_plan`, with no submission, no edges and no queues.
//
// One node, the *turn*, names all the handles, and ends when the lanes have. Each lane is an internal task,
// which keeps a node for each of its steps and calls that node's body again and again. The handles' own
// status says whether that is enough. If it is not, as after a failure, or if the body leaves subtasks, the
// engine finishes the node as it would any other. The lane then goes on from that node's callback.
//
// A lane publishes its count with a release, and a step acquires the counts that it needs. A lane that has
// waited too long *parks*: under the lock, it lowers the other's `wake_at`, looks at the count again, and
// ends its task. A lane looks at its `wake_at` after every step, but only a look behind a fence is sure to
// see it, so it makes one before it waits or ends its task. No lane needs a worker to itself.

#include <cstddef>
#include <memory>
#include <source_location>
#include <vector>

#include "replay/lane_plan.hpp"
#include "replay/replay_layer.hpp"
#include "replay/replay_parts.hpp"

namespace sidus::detail {

struct lane_schedule {
  /// Keeps the tasks of `steps`.
  step_list owners;
  std::vector<lane_step> steps;
  lane_plan plan;
};

/// Puts the turn in the graph, and returns it. Every handle has a value, or will have by then.
SIDUS_INTERNAL task run_in_lanes(const replay_parts& parts, std::shared_ptr<const lane_schedule> schedule,
                                 std::size_t rounds, std::source_location where);

}  // namespace sidus::detail
