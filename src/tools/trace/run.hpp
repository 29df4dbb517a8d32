#pragma once

// One run, read from the files of all its ranks. Times are aligned, and count from the start of its work.

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tools/trace/description.hpp"

namespace sidus::detail::traces {

/// A position in one of the run's lists.
using item = std::uint32_t;
inline constexpr item no_item = std::numeric_limits<item>::max();
inline constexpr instant never = std::numeric_limits<instant>::min();

struct interval {
  instant begin = never;
  instant end = never;

  [[nodiscard]] instant length() const { return end - begin; }
};

struct traced_rank {
  description about;
  clock_map clock;
  /// "rank 2", and more if the run has two runtimes of that rank.
  std::string name{};
};

/// A name, as it was submitted at one line.
struct site {
  /// In `texts`.
  item name = 0;
  item file = 0;
  std::uint32_t line = 0;
  bool is_programs = false;
  bool runs_on_cpus = false;
  bool runs_on_devices = false;
};

/// A task, or something that the runtime orders like one. If it ran on a track, the interval is when.
/// Otherwise it has no beginning, and ends when it was finished.
struct traced_node : interval {
  instant submitted = never;
  instant issued = never;
  /// When it had been submitted and all before it had ended.
  instant ready = never;
  item origin = 0;
  item rank = 0;
  item track = no_item;
  /// The stream of the thread that submitted it.
  std::uint32_t thread = 0;
  bool finished = false;
  bool failed = false;
  bool timed_by_device = false;
  /// It is a stretch of a body that then waited. The task itself is the last stretch.
  bool is_continued = false;
};

struct traced_copy : interval {
  std::int64_t bytes = 0;
  std::uint64_t handle = 0;
  item name = 0;
  item rank = 0;
  std::uint8_t from = 0;
  std::uint8_t to = 0;
  /// It makes room, or brings back what had to go.
  bool for_eviction = false;
};

/// From its offer until its last byte came, or until the trace ends.
struct traced_message : interval {
  std::int64_t bytes = 0;
  std::optional<std::int64_t> tag{};
  item name = 0;
  item from = 0;
  item to = 0;
  item send = no_item;
  item receive = no_item;
  bool arrived = false;
};

struct traced_wait : interval {
  item rank = 0;
  std::uint32_t thread = 0;
  bool for_other_ranks = false;
};

struct traced_eviction {
  instant at;
  std::uint64_t handle;
  item rank;
  std::uint8_t memory;
  bool is_gone;
};

struct memory_change {
  instant at;
  std::int64_t bytes;
  item rank;
  std::uint8_t memory;
};

/// A row of the timeline. Its items are in order and do not overlap.
struct timeline_track {
  enum class role : std::uint8_t { program, cpu, stream, copies_in, copies_out, disk };

  item rank;
  role what;
  std::uint8_t memory;
  std::uint32_t number;
  /// The stream of the thread that ran its tasks.
  std::uint32_t thread = 0;
  std::string name{};
  /// In `waits`, `nodes` or `copies`.
  std::vector<item> items{};

  [[nodiscard]] bool holds_tasks() const { return what == role::cpu || what == role::stream; }
};

struct traced_edge {
  item later;
  item earlier;
  auto operator<=>(const traced_edge&) const = default;
};

struct traced_run {
  std::vector<traced_rank> ranks;
  /// Members of its clusters that left no file.
  std::uint64_t missing_ranks = 0;
  /// From the first submission to the end of the last task, copy or message.
  instant length = 0;

  /// Valid UTF-8, each once. The first is empty, and the first site is for nodes whose submission is missing.
  std::vector<std::string> texts{""};
  std::vector<site> sites{site{}};
  std::vector<traced_node> nodes;
  /// Sorted and distinct. There is one from each send to its receive.
  std::vector<traced_edge> edges;
  /// Where each node's edges start, and then their count.
  std::vector<std::size_t> first_edge;
  /// Each node after all that it depends on. Those on a cycle are left out.
  std::vector<item> order;
  std::vector<traced_copy> copies;
  std::vector<traced_message> messages;
  std::vector<traced_wait> waits;
  /// Both in the order of time.
  std::vector<traced_eviction> evictions;
  std::vector<memory_change> memory_changes;
  /// By rank, and then as they are shown.
  std::vector<timeline_track> tracks;

  [[nodiscard]] const site& site_of(const traced_node& node) const { return sites[node.origin]; }
  [[nodiscard]] const std::string& name_of(const traced_node& node) const {
    return texts[site_of(node).name];
  }
  /// "solver.cpp:41", or nothing.
  [[nodiscard]] std::string source_of(const site& submitted_at) const;
  /// "host", "disk", "CUDA 0".
  [[nodiscard]] std::string memory_name(item rank, std::uint8_t memory) const;
  /// "CPU", "CUDA" or "OpenCL", for a track of tasks.
  [[nodiscard]] const char* processor_of(const timeline_track& track) const;
  [[nodiscard]] std::span<const traced_edge> edges_into(item node) const {
    return std::span(edges).subspan(first_edge[node], first_edge[node + 1] - first_edge[node]);
  }
  [[nodiscard]] const interval& interval_of(const timeline_track& track, item which) const {
    if (track.what == timeline_track::role::program) return waits[which];
    if (track.holds_tasks()) return nodes[which];
    return copies[which];
  }
};

/// Throws `bad_trace`. The files' bytes are not needed afterwards.
[[nodiscard]] traced_run read_run(std::vector<description> files);

/// For `read_run`: turns the events, as they were recorded, into what the comments above promise.
void settle(traced_run& run, instant last_event);

}  // namespace sidus::detail::traces
