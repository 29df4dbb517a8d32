#pragma once

// Parallel tasks, whose teams are the engine's gangs (sched/gang_scheduler.hpp).

#include <functional>

#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {

enum class team_style : std::uint8_t {
  /// Every member calls the kernel.
  all_call,
  /// The leader calls it, bound to the cores of all, while the others sleep.
  leader_calls,
  /// The same, but the kernel is told that its team has one member.
  leader_alone,
};

struct team_plan {
  /// The worker that gets the task is among them.
  worker_set eligible;
  std::size_t size;
  team_style style;
  /// The combined worker, if the program has named one.
  int id = -1;
};

/// Has a ready task's CPU kernel run by some of the CPU workers.
void give_team(job& ready, const team_plan& plan);

/// Calls a function on this thread while these CPU workers sleep.
void with_workers_asleep(const worker_set& workers, const std::function<void()>& function);

}  // namespace sidus::detail::capi
