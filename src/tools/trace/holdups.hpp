#pragma once

#include <vector>

#include "tools/trace/analysis.hpp"

namespace sidus::detail::traces {

/// What held up the end of the run, from this moment until the next in the list.
struct holdup {
  instant from;
  time_use cause;
  /// If set, this node was ready and had not started, and the cause depends on what its place was doing.
  item queued = no_item;
};

/// Follows the last thing to end back to the start, each time through whatever came last before it: a
/// predecessor, a message, or the program that submitted it. The earliest comes first.
[[nodiscard]] std::vector<holdup> trace_holdups(const traced_run& run);

}  // namespace sidus::detail::traces
