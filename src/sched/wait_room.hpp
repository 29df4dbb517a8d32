#pragma once

#include <atomic>

#include "base/sync.hpp"
#include "sched/thread_registry.hpp"

namespace sidus::detail {

/// Where the application's threads wait, and how the runtime's threads reach them.
struct wait_room {
  explicit wait_room(thread_registry& all) : threads(all) {}

  /// A thread that has finished nodes calls this before it idles or leaves the runtime. No counter is shared
  /// by all tasks, so the end of everything is found here, by adding up.
  void notice_idle(thread_state& me) {
    if (me.noticed == me.finished.load(std::memory_order_relaxed)) return;
    // The read-modify-write puts our count in the one order with the waiter's arrival and with other threads'
    // counts, so that the last of us sees them all.
    me.noticed = me.finished.fetch_add(0);
    if (waiting_for_all.load() != 0 && threads.tasks_left() == 0 &&
        (waiting_for_tasks.load() != 0 || threads.all_finished()))
      news.ring();
  }

  /// While this holds, workers and devices start no task.
  [[nodiscard]] bool is_paused() const { return pauses.load(std::memory_order_relaxed) != 0; }
  void sit_out_pause() {
    for (std::uint32_t ticket = resumed.ticket(); pauses.load() != 0; ticket = resumed.ticket())
      resumed.sleep(ticket);
  }

  thread_registry& threads;
  std::atomic<int> pauses{0};
  doorbell resumed;
  /// Rung when anything that a thread may wait for has happened.
  alignas(cache_line) doorbell news;
  /// Rung when a thread starts to wait, which frees its core for a worker.
  alignas(cache_line) doorbell core_freed;
  std::atomic<int> waiting{0};
  std::atomic<int> waiting_for_all{0};
  /// Those among them that do not wait for transfers.
  std::atomic<int> waiting_for_tasks{0};
};

}  // namespace sidus::detail
