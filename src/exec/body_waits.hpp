#pragma once

// Lets a C++ body on a CPU worker wait for its own children. The worker runs other tasks meanwhile, on top of
// the body's stack.
//
// That cannot deadlock, since a child needs nothing but its siblings and its own descendants. A body can be
// buried only under one that started later, and waits only for tasks that start later than it did, so no
// chain of waits comes back to where it began.

#include <mutex>
#include <set>

#include "data/coherence.hpp"
#include "sched/running_task.hpp"
#include "sched/scheduler.hpp"
#include "trace/recorder.hpp"

namespace sidus::detail {

class stall_report;

/// Thread-safe.
class SIDUS_INTERNAL body_waits {
 public:
  /// `trace` is null unless the runtime is traced.
  body_waits(thread_registry& threads, scheduler& scheduling, coherence& values, recorder* trace)
      : threads_(threads), scheduling_(scheduling), values_(values), trace_(trace) {}

  /// The body that this thread is in, or null unless it is one that may wait.
  [[nodiscard]] running_task* current_body();

  /// For that body. `cause` names, for the trace, the task that it has waited for, and is read afterwards.
  void until(running_task& body, const awaited_condition& awaited, const task& cause = {});

  void explain(stall_report& report);

 private:
  class suspension;

  thread_registry& threads_;
  scheduler& scheduling_;
  coherence& values_;
  recorder* const trace_;
  std::mutex lock_;
  std::set<const running_task*> waiting_;
};

}  // namespace sidus::detail
