#pragma once

// The CPU workers: work stealing, with priorities.
//
// A task of priority 0 goes into the queue of the thread that made it ready, and other priorities into one
// shared heap. A worker takes, in this order: a positive priority, its own queue, half of another's, a
// negative priority. Looking into a queue costs its producer a cache miss, so workers space their sweeps by
// how many are awake; a fast producer is then robbed in batches.

#include <atomic>
#include <cstddef>
#include <limits>
#include <thread>
#include <vector>

#include "machine/core_budget.hpp"
#include "sched/parking.hpp"
#include "sched/priority_heap.hpp"
#include "sched/progress.hpp"
#include "sched/task_flow.hpp"
#include "sched/wait_room.hpp"

namespace sidus::detail {

class cpu_workers {
 public:
  cpu_workers(task_flow& flow, wait_room& room, parking& beds, progress& polled)
      : flow_(flow), room_(room), parking_(beds), progress_(polled) {}
  ~cpu_workers() { stop(); }
  cpu_workers(const cpu_workers&) = delete;
  cpu_workers& operator=(const cpu_workers&) = delete;

  void start(const std::vector<thread_plan>& plans);
  /// No task is left.
  void stop();

  void push(thread_state& me, node& task) {
    if (task.priority == 0) {
      me.ready.push(&task);
    } else {
      push_ranked(task);
    }
    parking_.notify();
  }

  /// Whether a worker may run this task without looking for a more urgent one.
  [[nodiscard]] bool may_run_at_once(const node& task) const {
    return task.priority >= 0 && task.priority >= top_priority_.load(std::memory_order_relaxed);
  }

 private:
  class worker;
  static constexpr std::int64_t no_priority = std::numeric_limits<std::int64_t>::min();

  void push_ranked(node& task);
  [[nodiscard]] node* pop_ranked(std::int64_t above);
  [[nodiscard]] bool has_work() const;

  task_flow& flow_;
  wait_room& room_;
  parking& parking_;
  progress& progress_;
  std::vector<std::thread> threads_;
  std::atomic<bool> stopping_{false};

  alignas(cache_line) std::atomic<std::int64_t> top_priority_{no_priority};
  alignas(cache_line) spin_lock ranked_lock_;
  priority_heap ranked_;
};

}  // namespace sidus::detail
