// Declaring edges between tasks.

#include <cstdarg>

#include "starpu/core/configuration.hpp"
#include "starpu/tasks/job.hpp"
#include "starpu/tasks/work.hpp"

namespace sidus::detail::capi {
namespace {

// The next four are under `edges_lock`.

void follow_tasks(const std::shared_ptr<edge_group>& group, std::span<starpu_task*> predecessors,
                  freed_holds& freed, const char* function) {
  for (starpu_task* each : predecessors) {
    if (each == nullptr) refuse(function, "a predecessor is NULL");
    job& earlier = job_with_edges(*each);
    // One that ran without a job may be in its callback.
    if (!earlier.was_submitted && each->status == STARPU_TASK_FINISHED) earlier.is_over = true;
    earlier.ended.add_successor(group, earlier.is_over, freed);
  }
}

/// Puts a plain task's node under its job. The caller runs its kernel, or keeps it blocked.
void gate_late(job& late, node& self, job::stage reached) {
  if (self.gated) return;
  late.self = &self;
  late.is_late = late.was_submitted = late.has_kernel = true;
  late.where = static_cast<std::int32_t>(self.processors * STARPU_CPU);
  late.reached = reached;
  if (reached == job::stage::submitted) late.start.missing = 0;
  late.in_flight = 1;
  self.gated = self.slow_path = true;
}

/// A task that was submitted without a job comes under this one only if it is still blocked.
job& job_of_successor(starpu_task* task, freed_holds& freed, const char* function) {
  if (task == nullptr) refuse(function, "the task is NULL");
  job& later = job_with_edges(*task);
  if (later.was_submitted || task->status != STARPU_TASK_BLOCKED) return later;
  node& self = *static_cast<node*>(task->sidus_private);
  if (std::optional<node_hold> hold = node_hold::if_blocked(running->runtime->flow(), self)) {
    gate_late(later, self, job::stage::submitted);
    freed.push_back(std::move(*hold));
  }
  return later;
}

/// The same, or if it is in its own kernel.
job& job_for_end(starpu_task* task, freed_holds& freed, const char* function) {
  if (task != nullptr && task == calling.task && calling.closure != nullptr)
    gate_late(job_with_edges(*task), *calling.closure->self, job::stage::admitted);
  job& later = job_of_successor(task, freed, function);
  if (!later.was_submitted && task->status != STARPU_TASK_INIT)
    refuse(function, "call this before the task is ready, or in its own kernel");
  return later;
}

std::vector<starpu_task*> read_tasks(unsigned count, va_list list) {
  std::vector<starpu_task*> tasks(count);
  for (starpu_task*& each : tasks) each = va_arg(list, starpu_task*);
  return tasks;
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_task_declare_deps_array(starpu_task* task, unsigned count, starpu_task* predecessors[]) {
  if (task == nullptr) refuse(__func__, "the task is NULL");
  if (count == 0) return;
  freed_holds freed;
  const std::lock_guard held(edges_lock());
  job& later = job_of_successor(task, freed, __func__);
  gate& declared = later.predecessors;
  const bool has_passed_gate =
      (later.was_submitted ? !later.is_over : task->status != STARPU_TASK_INIT) && declared.waiting.empty();
  const bool goes_back = has_passed_gate && later.start.add_missing();
  if (has_passed_gate && !goes_back && task->destroy)
    remark("starpu_task_declare_deps: the task is ready already, and will not wait for these predecessors");
  if (goes_back) declared.filled += declared.groups.size();
  const std::shared_ptr<edge_group> group = declared.add_group(count);
  if (goes_back && declared.pass(later.start)) later.start.release(freed);
  follow_tasks(group, {predecessors, count}, freed, __func__);
}

void starpu_task_declare_end_deps_array(starpu_task* task, unsigned count, starpu_task* predecessors[]) {
  if (count == 0) return;
  freed_holds freed;
  const std::lock_guard held(edges_lock());
  job& later = job_for_end(task, freed, __func__);
  ++later.end.missing;
  const auto size = static_cast<int>(count);
  later.end_groups.push_back(std::make_shared<edge_group>(edge_group{nullptr, &later.end, size, size}));
  follow_tasks(later.end_groups.back(), {predecessors, count}, freed, __func__);
}

void starpu_task_declare_deps(starpu_task* task, unsigned count, ...) {
  va_list list;
  va_start(list, count);
  starpu_task_declare_deps_array(task, count, read_tasks(count, list).data());
  va_end(list);
}

void starpu_task_declare_end_deps(starpu_task* task, unsigned count, ...) {
  va_list list;
  va_start(list, count);
  starpu_task_declare_end_deps_array(task, count, read_tasks(count, list).data());
  va_end(list);
}

void starpu_task_end_dep_add(starpu_task* task, int count) {
  freed_holds freed;
  const std::lock_guard held(edges_lock());
  job_for_end(task, freed, __func__).end.missing += count;
}

void starpu_task_end_dep_release(starpu_task* task) {
  freed_holds freed;
  const std::lock_guard held(edges_lock());
  if (task == nullptr || job_of(*task).end.missing <= 0) refuse(__func__, "the task's end is not held");
  job_of(*task).end.release(freed);
}
