#pragma once

// A task's way through its context.

#include "starpu/sched/context.hpp"

namespace sidus::detail::capi {

/// Sees every task that has a job.
[[nodiscard]] task_observer& context_observer();

/// Sends a ready task on its way through its context.
void offer(context& owner, job& ready);
/// After a change of its workers: sends the tasks that were queued for the CPUs that it had to those that it
/// has.
void requeue_tasks(context& changed, const worker_set& members_before);

}  // namespace sidus::detail::capi
