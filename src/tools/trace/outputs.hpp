#pragma once

// The forms in which a run is written.

#include <cstdint>
#include <limits>
#include <ostream>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "tools/trace/analysis.hpp"

namespace sidus::detail::traces {

/// "2026-03-01 14:05:09 UTC".
[[nodiscard]] std::string date_of(const description& file);

/// Everything but the timeline. Lists of kernels, tasks and handles stop at `most_names`.
[[nodiscard]] nlohmann::ordered_json summary_as_json(
    const traced_run& run, const analysis& found,
    std::size_t most_names = std::numeric_limits<std::size_t>::max());
void write_page(const traced_run& run, const analysis& found, std::ostream& out);

struct graph_options {
  /// The tasks to show, in the order of submission.
  std::uint64_t first = std::numeric_limits<std::uint64_t>::max();
  /// Whether sends, receives and the runtime's other nodes are shown too.
  bool everything = false;
  bool as_json = false;
};
void write_graph(const traced_run& run, const analysis& found, const graph_options& options,
                 std::ostream& out);

/// Chrome's JSON format, which Perfetto opens. Returns the number of events.
std::uint64_t write_perfetto(const traced_run& run, const analysis& found, bool with_edges,
                             std::ostream& out);

}  // namespace sidus::detail::traces
