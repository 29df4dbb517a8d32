#pragma once

// What a file says about its runtime, which files are one run, and how their clocks relate.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/trace/records.hpp"

namespace sidus::detail::traces {

struct memory_description {
  /// A `trace_number` of the table of device kinds.
  std::uint32_t kind;
  /// 0 if there is none.
  std::int64_t budget;
  std::string name;
};

struct cluster_description {
  struct meeting {
    instant entered;
    instant left;
  };

  std::uint64_t identity;
  std::uint32_t rank;
  std::uint32_t size;
  std::uint32_t rank_in_job;
  std::map<std::uint32_t, std::vector<meeting>> series{};
};

/// Its times are those of its own clock.
struct description {
  file_image file;
  std::string host{};
  std::string program{};
  std::uint64_t process = 0;
  std::uint64_t serial = 0;
  instant started = 0;
  /// The same moment, counted from 1970.
  std::uint64_t date = 0;
  std::uint32_t cpu_workers = 0;
  std::map<std::uint8_t, memory_description> memories{};
  std::vector<cluster_description> clusters{};
  /// The program's tasks, if the runtime came to its end.
  std::optional<std::uint64_t> tasks{};
  bool lacks_events = false;

  [[nodiscard]] std::uint32_t rank() const { return clusters.empty() ? 0 : clusters.front().rank_in_job; }
};

/// Reads no event, so it is quick. Throws `bad_trace`.
[[nodiscard]] description describe(const file_image& file);

/// Runtimes that have shared a cluster are one run. The oldest run comes first, and each is sorted by rank.
[[nodiscard]] std::vector<std::vector<description>> group_into_runs(std::vector<description> files);

/// Turns the times of one file into those of the run's first.
struct clock_map {
  /// The offset at one moment, and its change with each nanosecond.
  instant at = 0;
  instant offset = 0;
  double drift = 0;
  /// How far off that may be. Without it, the offset is only what the hosts' dates say.
  std::optional<instant> error{};

  [[nodiscard]] instant operator()(instant local) const;
};

[[nodiscard]] std::vector<clock_map> align_clocks(std::span<const description> run);

}  // namespace sidus::detail::traces
