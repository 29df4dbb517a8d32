#pragma once

// Connects the policies of contexts to the engine's policy host (sched/policy_host.hpp).
//
// A worker that is asked calls pop_task, and the result is dispatched to that worker alone. It pops no other
// until that task's kernel has been called, so the policy decides as late as it can.
//
// A worker is asked after each push, each task and each change of its context, when the policy wakes it, and
// by the watchdog. One that has `taken` a task is left alone. It clears that before it looks at
// `context::held`, which rises before a push, and both are sequentially consistent. So it then asks itself.

#include "starpu/sched/context.hpp"

namespace sidus::detail::capi {

/// Inside a `policy_call`. The task may be gone afterwards.
void push_to_policy(context& owner, job& ready);
/// Takes a task back from its policy, and sends it to one worker or, if that cannot run it, to those that
/// can.
void take_from_policy(starpu_task& task, int worker, const char* function);
/// On the worker's thread, after any kernel; or on any thread, for a task that was skipped.
void resume_asking(job& over);

/// On the worker's thread. Pops a task for it, unless it has one.
void poll_policies(int worker);
/// Returns false if the worker will ask anyway.
bool ask_worker(int worker);
/// Asks its workers, if its policy holds a task.
void ask_members(context& owner);
/// Calls its policy's `do_schedule`, if it has one.
void schedule_now(context& owner);

/// Locks a worker, on its own thread, for a pop (worker_locks.cpp).
class pop_lock {
 public:
  explicit pop_lock(int worker);
  ~pop_lock();
  pop_lock(const pop_lock&) = delete;
  pop_lock& operator=(const pop_lock&) = delete;
};

}  // namespace sidus::detail::capi
