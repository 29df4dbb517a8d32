#pragma once

#include <cstdint>
#include <source_location>

#include "base/diagnostics.hpp"
#include "diagnose/stall_watch.hpp"
#include "exec/body_waits.hpp"
#include "exec/submission_capture.hpp"
#include "graph/failure.hpp"
#include "sched/waiter.hpp"
#include "trace/recorder.hpp"

namespace sidus::detail {

class subtasks;

/// Blocks one of the program's threads until something has happened. The caller is one that `may_wait`, or a
/// body that `require_may_wait_for` has let through. A `watched_wait` around a wait gives it a name in a
/// stall report.
class SIDUS_INTERNAL program_waits {
 public:
  struct collaborators {
    wait_room& room;
    progress& polled;
    stall_watch& stalls;
    /// Null unless the runtime is traced.
    recorder* trace;
    body_waits& bodies;
    subtasks& nested;
  };
  program_waits(const collaborators& with, const core_plan& plan)
      : with_(with), has_spare_core_(plan.spare_core), has_cpu_workers_(!plan.workers.empty()) {}

  /// False in this runtime's own bodies and callbacks. Those of another runtime may wait for this one.
  [[nodiscard]] bool may_wait() const { return !with_.room.threads.is_inside(); }
  /// Throws `error` if it may not, in a forked child, and while the thread is recording.
  void require_may_wait(std::source_location where) const {
    with_.room.threads.require_own_process(where);
    if (!may_wait()) detail::require_may_wait(where);
    require_not_recording(with_.room.threads.mine(), label("a wait", where));
  }

  /// The same, but a body may wait for one of its children, or for handles that it has made. Its subtasks
  /// then run first, and this throws `task_error` if they leave its data failed.
  void require_may_wait_for(task_ref awaited, std::source_location where) const;
  void require_may_wait_for(std::span<const use> awaited, std::source_location where) const;
  /// For a destructor: returns false where that would throw `error`.
  [[nodiscard]] bool may_wait_for(data& target) const;

  template <class Condition>
  void until(Condition holds, wait_style style = wait_style::until_rung, const task& cause = {}) {
    if (holds()) return;
    if (running_task* const body = with_.bodies.current_body()) [[unlikely]]
      return with_.bodies.until(*body, {std::ref(holds), {}, longest_sleep(style)}, cause);
    const recorder::waiting traced(with_.trace, false);
    watched_wait watched(with_.stalls);
    waiter(with_.room, with_.polled, style, has_spare_core_, watched).until(holds);
  }
  void for_task(task_ref awaited, wait_style style = wait_style::until_rung);
  /// Until every node that was launched has ended, sends and receives included.
  void for_all();
  /// Until no more than this many tasks are left. Transfers may still be open.
  void for_tasks(std::uint64_t left = 0);

  /// Polls for the layers above, unless another thread is doing so.
  void poll_once();

 private:
  [[nodiscard]] static nanoseconds longest_sleep(wait_style style) {
    return style == wait_style::until_rung ? nanoseconds::max() : microseconds(100);
  }
  /// Without CPU workers, nobody else is idle enough to poll.
  [[nodiscard]] wait_style style_for_all() const {
    return !has_cpu_workers_ && with_.polled.wanted() ? wait_style::polling : wait_style::until_all_finished;
  }

  const collaborators with_;
  const bool has_spare_core_;
  const bool has_cpu_workers_;
};

}  // namespace sidus::detail
