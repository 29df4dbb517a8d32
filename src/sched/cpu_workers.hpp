#pragma once

// The CPU workers: work stealing, with priorities.
//
// A task of priority 0 goes into the queue of the thread that made it ready, and other priorities into one
// shared heap. A worker takes, in this order: a positive priority, its own queue, half of another's, a
// negative priority. Looking into a queue costs its producer a cache miss, so workers space their sweeps by
// how many are awake; a fast producer is then robbed in batches.
//
// Taking the oldest task first would unfold a recursion breadth first. So once a thread's queue is long,
// tasks that are `node::depth` levels deep go on its stack instead. A depth that wraps sends a task to the
// back of the queue again, and a chain of successors gives way now and then, so neither can starve another
// task.
//
// A thief that finds no task in a thread's queues takes the oldest call that the thread has forked.
//
// Subtasks go on the stack. A worker whose body waits runs that body's subtasks first, and then goes
// on as usual until the wait is over. The other tasks that it starts meanwhile may wait too, and each keeps
// its memory. So with many of those under way, it starts another only if nothing else in the runtime moves,
// or after a delay that doubles with their number. A wait for a stolen call does not count, since each takes
// up another worker. A subtask with a priority goes into the heap as any other task, and so counts among
// those. Once a few are under way it goes on the stack instead, since the heap would unfold its recursion
// breadth first. For each subtask that a worker has left in a shared queue, it may start one task undelayed.
//
// Tasks for only some of the workers are in `shared_queues`, and go before others of the same priority. So
// are tasks with large data when the workers span several NUMA nodes. Thieves then try their own node first.

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "base/runtime_thread.hpp"
#include "machine/core_budget.hpp"
#include "sched/numa_homes.hpp"
#include "sched/parking.hpp"
#include "sched/policy_host.hpp"
#include "sched/priority_heap.hpp"
#include "sched/progress.hpp"
#include "sched/shared_queues.hpp"
#include "sched/task_flow.hpp"
#include "sched/wait_room.hpp"

namespace sidus::detail {

class cpu_workers {
 public:
  cpu_workers(task_flow& flow, wait_room& room, parking& parking_slots, progress& polled,
              shared_queues& shared, policy_host& policies)
      : flow_(flow),
        room_(room),
        parking_(parking_slots),
        progress_(polled),
        shared_(shared),
        policies_(policies) {}
  ~cpu_workers() { stop(); }
  cpu_workers(const cpu_workers&) = delete;
  cpu_workers& operator=(const cpu_workers&) = delete;

  void start(const std::vector<thread_plan>& plans);
  /// No task is left.
  void stop();

  /// Whether the task's priority decides when it runs.
  [[nodiscard]] static bool is_ranked(const thread_state& me, const node& task) {
    constexpr unsigned most_ranked_waits = 4;
    return task.priority != 0 && (!task.nests || me.started_in_waits < most_ranked_waits);
  }

  void push(thread_state& me, node& task) {
    if (homes_ && !task.nests && send_home(task)) [[unlikely]]
      return;
    if (is_ranked(me, task)) {
      push_ranked(task);
    } else if (task.depth > 1 || task.nests) [[unlikely]] {
      push_recursive(me, task);
    } else {
      me.ready.push(&task);
    }
    parking_.notify();
  }

  /// Whether a worker may run this task without looking for a more urgent one.
  [[nodiscard]] bool may_run_at_once(const node& task) const {
    return task.priority >= 0 && task.priority >= top_priority_.load(std::memory_order_relaxed);
  }

  /// Whether a task is ready for any worker to take.
  [[nodiscard]] bool has_work() const;

 private:
  class worker;

  /// Returns false if the task's data has no NUMA node.
  [[nodiscard]] bool send_home(node& task);
  void push_ranked(node& task);
  static void push_recursive(thread_state& me, node& task);
  [[nodiscard]] node* pop_ranked(std::int64_t above);

  task_flow& flow_;
  wait_room& room_;
  parking& parking_;
  progress& progress_;
  shared_queues& shared_;
  policy_host& policies_;
  std::unique_ptr<numa_homes> homes_;
  std::vector<runtime_thread> threads_;
  std::atomic<bool> stopping_{false};

  alignas(cache_line) std::atomic<std::int64_t> top_priority_{no_priority};
  alignas(cache_line) spin_lock ranked_lock_;
  priority_heap ranked_;
};

}  // namespace sidus::detail
