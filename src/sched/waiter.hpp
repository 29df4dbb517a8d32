#pragma once

#include <cstdint>

#include "base/sync.hpp"
#include "sched/progress.hpp"
#include "sched/wait_room.hpp"

namespace sidus::detail {

enum class wait_style : std::uint8_t {
  /// Whoever makes the condition true rings the wait room.
  until_rung,
  /// The same, where the condition is the end of every task.
  until_all_finished,
  /// As that, but it also looks a few times a second.
  until_all_finished_or_bored,
  /// Nobody need ring: the waiter polls, and checks between polls.
  polling,
  /// Nobody rings, and the waiter is in no hurry: it checks between short sleeps, and leaves its core to the
  /// workers.
  napping,
};

/// The hook through which a long wait is looked into.
class wait_alarm {
 public:
  /// Called by the waiting thread, between looks at its condition, once `due` has passed. It moves `due` on.
  virtual void ring(clock::time_point now) = 0;

  clock::time_point due{};

 protected:
  ~wait_alarm() = default;
};

/// One wait by one of the application's threads.
class SIDUS_INTERNAL waiter {
 public:
  waiter(wait_room& room, progress& polled, wait_style style, bool has_own_core, wait_alarm& alarm);
  ~waiter();
  waiter(const waiter&) = delete;
  waiter& operator=(const waiter&) = delete;

  /// From now on, every wait of the process calls this between looks at its condition, some twenty times a
  /// second or more, once it has lasted a twentieth. The MPI layer looks for deadlocks there.
  static void observe_long_waits(void (*observer)(const wait_room&));

  template <class Condition>
  void until(Condition holds) {
    for (std::uint32_t ticket = room_.news.ticket(); !holds(); ticket = room_.news.ticket()) pause(ticket);
  }

 private:
  void pause(std::uint32_t ticket);
  /// Calls the observer if it is due, and returns how long the thread may sleep.
  nanoseconds call_observer(clock::time_point now);

  wait_room& room_;
  progress& progress_;
  wait_alarm& alarm_;
  const bool for_all_;
  const bool gets_bored_;
  const bool naps_;
  const bool polls_;
  const bool has_own_core_;
  clock::time_point last_activity_ = clock::now();
  clock::time_point observer_due_{};
};

}  // namespace sidus::detail
