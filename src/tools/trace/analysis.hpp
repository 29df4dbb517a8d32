#pragma once

// What a run amounts to. Sums of times are nanoseconds.

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "tools/trace/run.hpp"

namespace sidus::detail::traces {

/// The tasks of one name on one kind of processor.
struct kernel_total {
  item name = 0;
  /// The site of one of them.
  item origin = 0;
  const char* processor = "";
  bool on_device = false;
  std::uint64_t tasks = 0;
  double time = 0;
  instant median = 0;
  instant longest = 0;
  /// How long they were ready while the worker or stream that then ran them was idle.
  double delay = 0;
  std::uint64_t tasks_on_path = 0;
  double time_on_path = 0;
};

struct rank_total {
  std::uint64_t tasks = 0;
  /// The time of its tasks.
  double work = 0;
};

struct traffic_total {
  item from = 0;
  item to = 0;
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
};

/// The messages and the copies between memories of the handles that have one name, but for an index.
struct handle_traffic {
  std::string name;
  std::uint64_t messages = 0;
  std::uint64_t message_bytes = 0;
  std::uint64_t copies = 0;
  std::uint64_t copy_bytes = 0;
};

/// The messages that tasks of one name were the first to use.
struct task_traffic {
  /// The site of one of them.
  item origin = 0;
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
};

struct memory_total {
  item rank = 0;
  std::uint8_t memory = 0;
  std::uint64_t budget = 0;
  std::uint64_t peak = 0;
  std::uint64_t bytes_in = 0;
  std::uint64_t bytes_out = 0;
  std::uint64_t evictions = 0;
  /// The bytes in use from each moment on.
  std::vector<std::pair<instant, std::uint64_t>> levels{};
};

/// What a worker's time goes to. All but the first are losses.
enum class time_use : std::uint8_t {
  tasks,
  critical_path,
  submission,
  transfers,
  eviction,
  imbalance,
  scheduling
};
inline constexpr std::size_t time_uses = 7;
using time_by_use = std::array<double, time_uses>;

/// The time of all the CPU workers, or of all the devices.
struct time_account {
  static constexpr double worth_a_remedy = 0.02;

  bool of_devices = false;
  std::uint64_t workers = 0;
  /// Shares, which add up to 1: of the whole run, and of each of some equal slices of it.
  time_by_use shares{};
  std::vector<time_by_use> slices{};

  [[nodiscard]] double share(time_use use) const { return shares[static_cast<std::size_t>(use)]; }
  /// The largest first.
  [[nodiscard]] std::vector<time_use> losses() const;
};

struct analysis {
  /// The program's tasks.
  std::uint64_t tasks = 0;
  std::uint64_t failed = 0;
  std::uint64_t unfinished = 0;
  /// Those that were running when the trace ended.
  std::vector<item> interrupted;
  std::uint64_t message_bytes = 0;
  std::uint64_t copy_bytes = 0;

  /// The chain of dependent tasks that took longest, from its start. No schedule could be shorter.
  std::vector<item> critical_path;
  double critical_time = 0;

  /// The most time first.
  std::vector<kernel_total> kernels;
  /// For each node that ran, its place among those.
  std::vector<item> kernel_of;
  std::vector<rank_total> ranks;
  /// Each with the most bytes first.
  std::vector<traffic_total> traffic;
  std::vector<handle_traffic> traffic_by_handle;
  std::vector<task_traffic> traffic_by_task;
  std::vector<memory_total> memories;
  /// One for each kind of worker that ran anything, the busier first.
  std::vector<time_account> accounts;
};

[[nodiscard]] analysis analyse(const traced_run& run);
/// Two steps of `analyse`.
void total_traffic(const traced_run& run, analysis& found);
[[nodiscard]] std::vector<time_account> account_for_time(const traced_run& run, double critical_time);

struct remedy {
  /// It may quote labels.
  std::string advice;
  /// An estimate of how much shorter the run could be.
  double gain = 0;
};

/// "critical path".
[[nodiscard]] const char* name_of_use(time_use use);
/// What the workers were waiting for.
[[nodiscard]] const char* meaning_of(time_use loss);
/// What would most likely help in this run.
[[nodiscard]] remedy remedy_for(time_use loss, const time_account& account, const traced_run& run,
                                const analysis& found);
/// The largest loss, and any one task that skews the figures.
[[nodiscard]] std::string verdict_on(const traced_run& run, const analysis& found);
/// What the reader should know about gaps in the trace.
[[nodiscard]] std::vector<std::string> caveats_of(const traced_run& run, const analysis& found);

}  // namespace sidus::detail::traces
