#pragma once

// Decides where a task with a device body runs: where it should finish first, counting the work that is
// queued there, the transfers and its own length. Lengths are learned during the run, for each name and data
// size.
//
// Until each candidate has been timed, a few tasks go to each, and the rest are held back. Otherwise a burst
// of ready tasks would all be placed before anything was known.

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/sync.hpp"
#include "data/data.hpp"
#include "driver/driver.hpp"
#include "graph/node.hpp"

namespace sidus::detail {

struct cost_model {
  struct estimate {
    float nanoseconds = 0;
    std::uint32_t samples = 0;
    std::uint32_t placed = 0;
    std::uint32_t unfinished = 0;
  };
  /// One for each memory.
  std::vector<estimate> on;
  node_list held;
};

/// Thread-safe.
class placement {
 public:
  /// The places that can run a task.
  struct options {
    /// A bit for each memory. Never 0.
    std::uint32_t places;
    /// How many of the CPU workers may run it.
    int cpu_workers;
  };
  /// `options_of` is called under this object's lock.
  placement(const settings& /*wanted*/, std::function<options(node&)> options_of)
      : options_of_(std::move(options_of)) {}

  /// In the order of their memories: the CPUs, with how many workers they have, then each device. `room` is
  /// the most that a task may need there.
  void add_place(const device_info& about, int workers, footprint /*room*/) {
    places_.push_back({about.kind, workers});
  }
  /// After the last place is added, and after the last task has ended.
  void start() {}
  void stop() {}
  /// Learns from a real copy.
  void observe_copy(memory_id /*from*/, memory_id /*to*/, std::size_t /*bytes*/, nanoseconds /*took*/) {}
  /// After a fault, a device gets only the tasks that nothing else can run.
  void retire(memory_id device);

  /// Sets the task's place and returns true, or holds it back until `finished` returns it.
  [[nodiscard]] bool place(node& task);
  /// Places a task on the device that has its unfinished predecessors, if that is where it belongs.
  [[nodiscard]] bool place_ahead(node& task, memory_id device);
  /// Learns from a placed task, unless `took` is negative. Returns held tasks, now placed.
  [[nodiscard]] node_list finished(node& task, nanoseconds took);
  /// How long the task should run in that place, if that is known. Not for `options_of`.
  [[nodiscard]] std::optional<nanoseconds> expected_time(node& task, memory_id memory);

 private:
  struct site {
    processor kind;
    int workers;
    double backlog_ns = 0;
    bool retired = false;
  };

  cost_model& model_of(node& task);
  [[nodiscard]] std::optional<std::size_t> choose(node& task, const cost_model& model) const;
  [[nodiscard]] double expected_finish(node& task, const cost_model& model, std::size_t index) const;
  void charge(node& task, cost_model& model, std::size_t index);

  std::function<options(node&)> options_of_;
  std::mutex lock_;
  std::vector<site> places_;
  std::unordered_map<std::uint64_t, cost_model> models_;
};

}  // namespace sidus::detail
