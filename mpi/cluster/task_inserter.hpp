#pragma once

#include <functional>
#include <source_location>
#include <span>
#include <thread>
#include <vector>

#include "cluster/cluster_parts.hpp"

namespace sidus::detail {

class recording_state;

/// Turns a distributed task or host access into this rank's part of it: the transfers before it, the task
/// itself if it runs here, and the transfers after it. Its public functions take `submission_lock`.
class SIDUS_INTERNAL task_inserter {
 public:
  explicit task_inserter(const cluster_parts& parts) : parts_(parts) {}

  task submit(const submission& wanted);
  /// The rank that would run the task, or `every_rank`.
  [[nodiscard]] int choose_executor(const submission& wanted) const;
  [[nodiscard]] bool is_home_of(const data& target) const { return parts_.home.is_home_of(target); }
  /// Takes this rank's part in a task that only the handle's owner is about to submit.
  void precede_owners_task(data& named, bool writes, const label& user);
  /// Every rank gets the values.
  [[nodiscard]] access_guard acquire(std::span<const use> wanted, std::source_location where);
  void open_reduction(use total, std::source_location where);
  /// Ends the open reductions of so many tiles, from `first` on, so that only their owners need to submit
  /// their next uses. Every rank calls it.
  void settle_tiles(const data& first, std::size_t count);
  /// Runs a function whose tasks on a tile are seen only by the ranks for which `sees` holds. Other ranks'
  /// copies of tiles are flushed first, and its reductions must be open already. A recording keeps `sees`.
  void with_skipping(const std::function<bool(int rank, std::size_t row, std::size_t column)>& sees,
                     const std::function<void()>& submit_tasks);

 private:
  /// Leaves the task to the recording that this thread is making.
  task record(recording_state& open, const submission& wanted);
  void flush_unseen(const std::function<bool(int, std::size_t, std::size_t)>& sees);
  /// Most tasks need none of the general checks and rules. Returns the executor of such a task, or -1.
  [[nodiscard]] int plain_executor(const submission& wanted) const;
  task submit_plain(const submission& wanted, int executor);
  /// A rank, or `every_rank`.
  [[nodiscard]] int executor_of(const submission& wanted) const;
  task submit_general(const submission& wanted, int executor);
  /// Carries the edges that cross ranks, and returns those that this rank waits for if it runs the task.
  [[nodiscard]] std::vector<task> carry_edges(const submission& wanted, int executor);
  task submit_here(const submission& wanted);

  const cluster_parts parts_;
  /// The thread that is in `with_skipping`.
  std::thread::id skipping_{};
};

}  // namespace sidus::detail
