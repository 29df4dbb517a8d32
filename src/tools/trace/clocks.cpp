// Aligns the clocks of a run.
//
// No rank leaves a barrier before every other has entered it, so each barrier bounds the offset between two
// clocks from both sides. A series of them narrows the bounds, and a second series gives the drift.

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "tools/trace/description.hpp"

namespace sidus::detail::traces {
namespace {

/// Keeps sums and differences of aligned times from overflowing, whatever a file says.
constexpr instant farthest = instant{1} << 61;
/// Real clocks drift by less than a tenth of this.
constexpr double steepest_drift = 1e-2;

struct offset_bounds {
  instant at = 0;
  instant least = -2 * farthest;
  instant most = 2 * farthest;

  [[nodiscard]] instant middle() const { return least / 2 + most / 2; }
  [[nodiscard]] instant half_width() const { return std::abs(most / 2 - least / 2); }
};

std::vector<offset_bounds> bounds_between(const cluster_description& mine, const cluster_description& theirs,
                                          const clock_map& their_clock) {
  std::vector<offset_bounds> all;
  for (const auto& [number, meetings] : mine.series) {
    const auto other = theirs.series.find(number);
    if (other == theirs.series.end()) continue;
    offset_bounds& bounds = all.emplace_back(offset_bounds{meetings.front().left});
    for (std::size_t index = 0; index != std::min(meetings.size(), other->second.size()); ++index) {
      bounds.least = std::max(bounds.least, their_clock(other->second[index].entered) - meetings[index].left);
      bounds.most = std::min(bounds.most, their_clock(other->second[index].left) - meetings[index].entered);
    }
  }
  return all;
}

bool fits_within(const clock_map& clock, const std::vector<offset_bounds>& all) {
  return std::ranges::all_of(all, [&](const offset_bounds& bounds) {
    const instant offset = clock(bounds.at) - bounds.at;
    return offset >= bounds.least && offset <= bounds.most;
  });
}

clock_map line_through(const offset_bounds& first, const offset_bounds& last) {
  clock_map line{first.at, first.middle(), 0, std::max(first.half_width(), last.half_width())};
  if (last.at > first.at) {
    const double rise = static_cast<double>(last.middle()) - static_cast<double>(first.middle());
    line.drift = std::clamp(rise / static_cast<double>(last.at - first.at), -steepest_drift, steepest_drift);
  }
  return line;
}

clock_map by_date(const description& file, const description& first) {
  const auto later_by = std::clamp(static_cast<instant>(file.date - first.date), -farthest, farthest);
  return {.offset = first.started + later_by - file.started};
}

}  // namespace

instant clock_map::operator()(instant local) const {
  const auto drifted = static_cast<instant>(drift * static_cast<double>(local - at));
  return std::clamp(local + offset + drifted, -farthest, farthest);
}

std::vector<clock_map> align_clocks(std::span<const description> run) {
  std::vector<clock_map> clocks;
  std::map<std::uint64_t, std::vector<std::pair<std::size_t, const cluster_description*>>> members;
  for (const description& file : run) {
    for (const cluster_description& cluster : file.clusters)
      members[cluster.identity].emplace_back(clocks.size(), &cluster);
    clocks.push_back(by_date(file, run.front()));
  }
  if (run.empty()) return clocks;

  clocks.front().error = 0;
  std::map<std::string_view, std::size_t> first_on_host{{run.front().host, 0}};
  for (std::vector<std::size_t> aligned{0}; !aligned.empty();) {
    const std::size_t known = aligned.back();
    aligned.pop_back();
    for (const cluster_description& theirs : run[known].clusters) {
      for (const auto& [file, mine] : std::exchange(members[theirs.identity], {})) {
        if (clocks[file].error) continue;
        const std::vector<offset_bounds> bounds = bounds_between(*mine, theirs, clocks[known]);
        if (bounds.empty()) continue;
        // Processes of one host read one clock, unless the barriers say otherwise.
        const std::size_t neighbour = first_on_host.try_emplace(run[file].host, file).first->second;
        if (neighbour != file && fits_within(clocks[neighbour], bounds)) {
          clocks[file] = clocks[neighbour];
        } else {
          clocks[file] = line_through(bounds.front(), bounds.back());
          clocks[file].error = std::min(*clocks[file].error + *clocks[known].error, farthest);
        }
        aligned.push_back(file);
      }
    }
  }
  return clocks;
}

}  // namespace sidus::detail::traces
