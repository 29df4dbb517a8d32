#pragma once

// Decides where a task runs, and learns from how it went. It keeps the accounts of the tasks that are placed
// or held; choice.hpp has the rules, and knowledge.hpp what has been learned.

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sync.hpp"
#include "data/data.hpp"
#include "driver/driver.hpp"
#include "graph/node.hpp"
#include "placement/choice.hpp"
#include "placement/knowledge.hpp"

namespace sidus::detail {

/// What one placed task is expected to cost.
struct cost_model {
  task_model* history = nullptr;
  backlog::entry queued;
  /// What its trial took of the run's allowance.
  double stake_ns = 0;
};

/// Thread-safe.
class SIDUS_INTERNAL placement {
 public:
  using options = place_options;
  using description = place_description;

  /// `options_of` is called under this object's lock.
  placement(const settings& wanted, std::function<options(node&)> options_of, time_source now = clock::now);

  /// In the order of their memories: the CPUs, with how many workers they have, then each device. `room` is
  /// the most that a task may need there.
  void add_place(const device_info& about, int workers, footprint room);
  /// After the last place is added, and after the last task has ended.
  void start();
  void stop();
  /// Learns from a real copy.
  void observe_copy(memory_id from, memory_id to, std::size_t bytes, nanoseconds took);
  /// After a fault, a device gets only the tasks that nothing else can run.
  void retire(memory_id device);

  /// Sets the task's place and returns true, or holds it back until `finished` returns it.
  [[nodiscard]] bool place(node& task);
  /// Places a task on the device that has its unfinished predecessors, if that is where it belongs.
  [[nodiscard]] bool place_ahead(node& task, memory_id device);
  /// Learns from a placed task, unless `took` is negative. Returns held tasks, now placed.
  [[nodiscard]] node_list finished(node& task, nanoseconds took);

  // What is known. None of these is for `options_of`.

  /// How long the task should run in that place.
  [[nodiscard]] std::optional<nanoseconds> expected_time(node& task, memory_id memory);
  [[nodiscard]] std::optional<nanoseconds> expected_time(std::string_view name, memory_id memory,
                                                         std::size_t bytes);
  [[nodiscard]] std::optional<double> expected_energy(std::string_view name, memory_id memory,
                                                      std::size_t bytes);
  /// For a run that placement did not see.
  void record_time(std::string_view name, memory_id memory, std::size_t bytes, nanoseconds took);
  /// For a task that has left its place while its children ran. The caller holds it.
  void record_time(node& task, nanoseconds took);
  /// For every place of that kind.
  void record_energy(std::string_view name, processor kind, std::size_t bytes, double joules);
  [[nodiscard]] std::optional<link_cost> link(memory_id from, memory_id to);
  /// Both figures are positive.
  void set_link(memory_id from, memory_id to, link_cost measured);

  /// In the order of their memories.
  [[nodiscard]] std::span<const description> descriptions() const { return known_.descriptions(); }
  [[nodiscard]] const std::filesystem::path& store_directory() const { return known_.store_directory(); }
  /// Calls a function with the store, under the lock.
  template <class Use>
  auto with_store(Use use_it) {
    const std::lock_guard held(lock_);
    return use_it(known_.store());
  }
  /// Stores what has been learned now, in place of `stop`. Returns why it could not, if so.
  [[nodiscard]] std::optional<std::string> save();

 private:
  /// What trials may lose in a run before any credit is earned.
  static constexpr double full_allowance_ns = 10e6;

  /// Nothing if the task should be held.
  [[nodiscard]] std::optional<place_decision> choose(node& task, task_model& model, task_delays late);
  void charge(node& task, task_model& model, const place_decision& made);
  void learn(const cost_model& cost, std::size_t place, double took_ns);
  [[nodiscard]] node_list release(task_model& model);

  const std::function<options(node&)> options_of_;
  const time_source now_;
  const int streams_;
  const double ns_per_joule_;

  std::mutex lock_;
  std::vector<place_state> places_;
  std::uint32_t retired_ = 0;
  double allowance_ns_ = full_allowance_ns;
  std::deque<cost_model> costs_;
  std::vector<cost_model*> spare_costs_;
  knowledge known_;
};

}  // namespace sidus::detail
