#pragma once

// Decides where a task with a device body runs: where it should finish first, counting the work that is
// queued there, the transfers and its own length. Lengths are learned during the run, for each name and data
// size.
//
// Until each candidate has been timed, a few tasks go to each, and the rest are held back. Otherwise a burst
// of ready tasks would all be placed before anything was known.

#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/sync.hpp"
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
  /// In the order of their memories: the CPUs, with how many workers they have, then each device.
  void add_place(processor kind, int workers) { places_.push_back({kind, workers}); }
  /// After a fault, a device gets only the tasks that nothing else can run.
  void retire(memory_id device);

  /// Sets the task's place and returns true, or holds it back until `finished` returns it.
  [[nodiscard]] bool place(node& task);
  /// Places a task on the device that has its unfinished predecessors, if that is where it belongs.
  [[nodiscard]] bool place_ahead(node& task, memory_id device);
  /// Learns from a placed task, unless `took` is negative. Returns held tasks, now placed.
  [[nodiscard]] node_list finished(node& task, nanoseconds took);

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

  std::mutex lock_;
  std::vector<site> places_;
  std::unordered_map<std::uint64_t, cost_model> models_;
};

}  // namespace sidus::detail
