#pragma once

// Groups a round's device tasks into runs, each of which becomes one node. A pure function.
//
// A run stays open while other steps go past it, and is closed by the first that conflicts with it. So it
// takes the place of its last task or a later one, and the order of the result is one that the program
// allows. A discard that only comes before a fresh value joins the run that gives that value.

#include <cstddef>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "data/data.hpp"

namespace sidus::detail {

struct run_candidate {
  std::span<const use> uses;
  /// Tasks with the same number may share a run.
  std::optional<std::size_t> group{};
  /// The most bytes that such a run may name.
  std::size_t room = std::numeric_limits<std::size_t>::max();
  /// Whether it is a discard that a run may take over.
  bool is_discard = false;
};

/// Each entry lists the steps of a run, or has one step that stays as it is.
[[nodiscard]] SIDUS_INTERNAL std::vector<std::vector<std::size_t>> plan_runs(
    std::span<const run_candidate> steps);

/// Two handles of one root may be named together only if this is the same for both.
[[nodiscard]] const void* view_of(const data& target);

}  // namespace sidus::detail
