#pragma once

// Slows down a thread that submits faster than its tasks finish, which bounds the memory that they wait in.
//
// The tasks may be waiting for something that this thread has yet to do. So unless the program has set a
// limit of its own, the thread waits only while the number of unfinished tasks keeps falling. When it gives
// up, it submits another batch and tries again with more patience.

#include <atomic>
#include <optional>

#include "exec/admission.hpp"
#include "exec/host_accesses.hpp"
#include "exec/outside_events.hpp"
#include "exec/program_waits.hpp"

namespace sidus::detail {

/// A thread that finds more than `most` tasks unfinished waits, before it submits, until `least` are left.
/// It holds only while neither is negative.
struct submission_limit {
  std::atomic<int> least{-1};
  std::atomic<int> most{-1};
};

/// The caller holds no lock. A thread that may not wait does not.
class SIDUS_INTERNAL back_pressure {
 public:
  struct collaborators {
    thread_registry& threads;
    wait_room& room;
    scheduler& scheduling;
    admission& memory;
    host_memory& host;
    program_waits& waits;
    stall_watch& stalls;
    const host_accesses& accesses;
    outside_events& events;
  };
  /// `pending_tasks` is the setting.
  back_pressure(const collaborators& with, std::optional<int> pending_tasks);

  /// Comes before a submission by the program.
  void before_task(const label& next) {
    before_transfer();
    if (limit_.most.load(std::memory_order_relaxed) >= 0) [[unlikely]]
      wait_at_limit(next);
  }
  /// Comes before a send or a receive, which the program's own limit does not hold up.
  void before_transfer() {
    if (thread_state& me = with_.threads.mine(); me.pace.credit-- == 0) [[unlikely]]
      slow_down(me);
  }
  /// Comes before an allocation that the submitting thread makes itself. It waits for earlier tasks to free
  /// memory, if they hold too much and for as long as they make progress.
  void before_allocation(std::size_t bytes);

  [[nodiscard]] submission_limit& limit() { return limit_; }

 private:
  void slow_down(thread_state& me);
  void wait_at_limit(const label& next);
  /// Whether any node may finish without the program's help.
  [[nodiscard]] bool may_progress() const;

  submission_limit limit_;
  const collaborators with_;
  /// Whether the program has set a limit, or asked for none.
  const bool is_overridden_;
  /// Gives back the nodes of a past burst.
  watchdog::check trim_;
};

}  // namespace sidus::detail
