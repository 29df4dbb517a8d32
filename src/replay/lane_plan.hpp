#pragma once

// Shares a round of short CPU tasks among lanes, once for all rounds. A pure function.
//
// A lane is a list of steps that one worker runs in order, round after round, counting those that it has
// done. A step's predecessors in other lanes become the counts that those must have reached. Steps at the
// same depth of the graph are cut into consecutive blocks, so in a stencil neighbours share a lane.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <sidus/detail/submission.hpp>

namespace sidus::detail {

struct lane_candidate {
  /// Handles that are not the same do not overlap.
  std::span<const use> uses;
  float cost_ns = 0;
  /// A send goes in the lane that makes its value, and a receive in the one that first needs it.
  bool is_message = false;
};

struct lane_plan {
  /// In round r, that lane must have done `r * its length + count` steps.
  struct need {
    std::size_t lane;
    std::int64_t count;
  };
  struct slot {
    std::size_t step;
    std::vector<need> needs;
  };

  /// None is empty.
  std::vector<std::vector<slot>> lanes;
  /// What a round should take.
  double round_ns = 0;
};

/// The steps over at most so many lanes.
[[nodiscard]] SIDUS_INTERNAL lane_plan share_among_lanes(std::span<const lane_candidate> steps,
                                                         std::size_t most_lanes);
/// The quickest plan for these workers, or nothing if the scheduler should do as well.
[[nodiscard]] SIDUS_INTERNAL std::optional<lane_plan> plan_lanes(std::span<const lane_candidate> steps,
                                                                 std::size_t workers);

}  // namespace sidus::detail
