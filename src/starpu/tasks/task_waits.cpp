// Waiting for tasks, and the limit on how many may be pending.

#include <algorithm>

#include "starpu/tasks/job.hpp"
#include "starpu/tasks/overtaking.hpp"
#include "starpu/tasks/subsystems.hpp"

namespace sidus::detail::capi {

void start_submission_limit(session& now) {
  submission_limit& limit = now.runtime->pace().limit();
  if (limit.most >= 0) return;
  limit.least = integer_variable("STARPU_LIMIT_MIN_SUBMITTED_TASKS").value_or(-1);
  limit.most = integer_variable("STARPU_LIMIT_MAX_SUBMITTED_TASKS").value_or(-1);
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_set_limit_min_submitted_tasks(int limit) {
  if (running != nullptr) running->runtime->pace().limit().least = limit;
}

void starpu_set_limit_max_submitted_tasks(int limit) {
  if (running != nullptr) running->runtime->pace().limit().most = limit;
}

int starpu_task_nsubmitted() {
  return running != nullptr ? static_cast<int>(running->runtime->threads().tasks_left()) : 0;
}

int starpu_task_nready() {
  if (running == nullptr) return 0;
  // The engine also counts the steps of its own, such as a handle's end.
  const sidus::detail::thread_registry& threads = running->runtime->threads();
  return static_cast<int>(std::min(threads.ready_nodes(), threads.tasks_left()));
}

int starpu_task_wait_for_no_ready() {
  require_may_block();
  if (running == nullptr) return 0;
  sidus::detail::engine& runtime = *running->runtime;
  const sidus::detail::watched_wait watched(runtime.stalls(), __func__);
  guarded([&] {
    runtime.waits().until([&] { return is_nothing_ready(runtime); }, sidus::detail::wait_style::polling);
  });
  return 0;
}

int starpu_task_wait(starpu_task* task) {
  require_may_block();
  if (task == nullptr) refuse(__func__, "the task is NULL");
  if (task->detach || task->synchronous) {
    sidus::detail::warn(
        "starpu_task_wait: the task is detached or synchronous; set detach to 0 before submitting it");
    return -EINVAL;
  }
  job& awaited = job_of(*task);
  std::unique_lock held = awaited.lock();
  const bool has_ended = awaited.is_over && awaited.in_flight == 0;
  held.unlock();
  if (!has_ended) wait_for_job(awaited);
  if (task->destroy) starpu_task_destroy(task);
  return 0;
}

int starpu_task_wait_array(starpu_task** tasks, unsigned count) {
  for (starpu_task* each : std::span(tasks, count)) {
    if (const int problem = starpu_task_wait(each); problem != 0) return problem;
  }
  return 0;
}

int starpu_task_finished(starpu_task* task) {
  if (task->starpu_private == nullptr) return 0;
  job& asked = job_of(*task);
  const std::unique_lock held = asked.lock();
  return asked.is_over && asked.in_flight == 0 ? 1 : 0;
}
