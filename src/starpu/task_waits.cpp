// Waiting for tasks, and the limit on how many may be pending.

#include "starpu/job_flow.hpp"
#include "starpu/tasks.hpp"

namespace sidus::detail::capi {
namespace {

std::atomic<int> least_pending{-1};
std::atomic<int> most_pending{-1};

const part limit_part{[](session& /*now*/) {
                        least_pending = integer_variable("STARPU_LIMIT_MIN_SUBMITTED_TASKS").value_or(-1);
                        most_pending = integer_variable("STARPU_LIMIT_MAX_SUBMITTED_TASKS").value_or(-1);
                      },
                      nullptr};

void wait_until_at_most(engine& runtime, std::uint64_t count, const char* what) {
  const watched_wait watched(runtime.stalls(), what);
  if (count == 0) return runtime.wait_for_tasks();
  runtime.wait_until([&] { return runtime.room().threads.tasks_left() <= count; }, wait_style::polling);
}

}  // namespace

void respect_limit(session& now) {
  const int most = most_pending.load(std::memory_order_relaxed);
  if (most < 0) return;
  const int least = least_pending.load(std::memory_order_relaxed);
  if (least < 0 || this_thread.inside_runtime) return;
  if (now.runtime->room().threads.tasks_left() > static_cast<std::uint64_t>(most))
    wait_until_at_most(*now.runtime, static_cast<std::uint64_t>(least),
                       "a submission, at the limit on submitted tasks");
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_set_limit_min_submitted_tasks(int limit) { least_pending = limit; }
void starpu_set_limit_max_submitted_tasks(int limit) { most_pending = limit; }

int starpu_task_nsubmitted() { return static_cast<int>(current().runtime->room().threads.tasks_left()); }
int starpu_task_wait_for_all() { return starpu_task_wait_for_n_submitted(0); }

int starpu_task_wait_for_n_submitted(unsigned count) {
  require_may_block("starpu_task_wait_for_all");
  wait_until_at_most(*current("starpu_task_wait_for_all").runtime, count,
                     count == 0 ? "starpu_task_wait_for_all" : __func__);
  return 0;
}

int starpu_task_wait(starpu_task* task) {
  (void)current();
  require_may_block();
  if (task == nullptr) refuse(__func__, "the task is NULL");
  if (task->detach || task->synchronous) {
    sidus::detail::warn(
        "starpu_task_wait: the task is detached or synchronous; set detach to 0 before submitting it");
    return -EINVAL;
  }
  std::unique_lock held(edges_lock());
  job& awaited = job_of(*task);
  held.unlock();
  wait_for_job(awaited);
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
  const std::lock_guard held(edges_lock());
  return task->starpu_private != nullptr && job_of(*task).is_over && job_of(*task).in_flight == 0 ? 1 : 0;
}
