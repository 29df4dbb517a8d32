// Gates, and the edges between tasks.

#include "starpu/tasks/edges.hpp"

#include <algorithm>
#include <array>
#include <cstdarg>

#include "starpu/core/configuration.hpp"
#include "starpu/core/inherited.hpp"
#include "starpu/tasks/job_flow.hpp"
#include "starpu/tasks/kernels.hpp"

namespace sidus::detail::capi {
namespace {

/// The gates at which a job waits. Never destroyed, as a static task may end later.
std::unordered_set<gate*>& gate_table() { return process_state<std::unordered_set<gate*>>(); }

/// Follows each change of that table.
void publish_gates() {
  if (running != nullptr) running->has_closed_gates = !gate_table().empty();
}

std::vector<job*>& job_list() { return process_state<std::vector<job*>>(); }

void trace_opening(gate& opened, std::span<job* const> passing) {
  if (opened.heard.empty()) return;
  // A task may be kept from a session that was traced for one that is not.
  if (recorder* trace = running->runtime->trace()) {
    for (const task_ref earlier : opened.heard) {
      for (const job* later : passing) trace->ordered(earlier, later->end.source);
    }
  }
  opened.heard.clear();
}

void release_end(job& ending, freed& jobs) {
  if (--ending.end_holds == 0 && std::exchange(ending.is_ending, false)) jobs.ended.push_back(&ending);
}

void follow_tasks(const std::shared_ptr<edge_group>& group, std::span<starpu_task*> predecessors, freed& jobs,
                  const char* function) {
  for (starpu_task* each : predecessors) {
    if (each == nullptr) refuse(function, "a predecessor is NULL");
    job& earlier = job_of(*each);
    // One that ran without a job may be in its callback.
    if (!earlier.was_submitted && each->status == STARPU_TASK_FINISHED) earlier.is_over = true;
    list_job(earlier);
    earlier.end.successors.push_back(group);
    if (earlier.is_over) count_end(*group, earlier.end, jobs);
  }
}

/// Gives a task that was submitted without a job one, if it is still blocked. The caller holds `edges_lock`,
/// and keeps the result until it has dropped that.
std::optional<node_hold> give_job_if_blocked(starpu_task& task) {
  if (task.status != STARPU_TASK_BLOCKED || job_of(task).was_submitted) return std::nullopt;
  node& self = *static_cast<node*>(task.sidus_private);
  std::optional<node_hold> blocker = node_hold::if_blocked(running->runtime->flow(), self);
  if (blocker) make_gated(self, false);
  return blocker;
}

/// A task that was submitted without a job can get one only while it is blocked, or in its own kernel.
job& job_for_end(starpu_task* task, std::optional<node_hold>& blocker, const char* function) {
  if (task == nullptr) refuse(function, "the task is NULL");
  if (task == calling.task && calling.closure != nullptr) make_gated(*calling.closure->self, true);
  blocker = give_job_if_blocked(*task);
  if (task->status != STARPU_TASK_INIT && !job_of(*task).was_submitted)
    refuse(function, "call this before the task is ready, or in its own kernel");
  list_job(job_of(*task));
  return job_of(*task);
}

std::vector<starpu_task*> read_tasks(unsigned count, va_list list) {
  std::vector<starpu_task*> tasks(count);
  for (starpu_task*& each : tasks) each = va_arg(list, starpu_task*);
  return tasks;
}

}  // namespace

std::mutex& edges_lock() {
  static std::mutex& lock = *new std::mutex;
  return lock;
}

void resume(const freed& jobs) {
  for (job* each : jobs.started) unblock_job(*each);
  for (job* each : jobs.ended) complete_soon(*each->self);
}

bool gate::pass(job& arriving) {
  if (filled >= groups.size()) {
    filled -= groups.size();
    trace_opening(*this, std::array{&arriving});
    return true;
  }
  waiting.push_back(&arriving);
  gate_table().insert(this);
  publish_gates();
  return false;
}

void gate::fill(freed& jobs) {
  if (++filled < groups.size() || waiting.empty()) return;
  filled -= groups.size();
  trace_opening(*this, waiting);
  jobs.started.insert(jobs.started.end(), waiting.begin(), waiting.end());
  waiting.clear();
  gate_table().erase(this);
  publish_gates();
}

void gate::clear() {
  for (const auto& group : groups) group->opens = nullptr;
  groups.clear();
  heard.clear();
  filled = 0;
  if (waiting.empty()) return;
  gate_table().erase(this);
  publish_gates();
}

void count_end(edge_group& group, const signal& ended, freed& jobs) {
  if (ended.source.block != nullptr && group.opens != nullptr) group.opens->heard.push_back(ended.source);
  if (--group.remaining != 0) return;
  group.remaining = group.size;
  if (group.opens != nullptr) group.opens->fill(jobs);
  if (group.ends != nullptr) release_end(*std::exchange(group.ends, nullptr), jobs);
}

void signal::fire(freed& jobs) {
  std::erase_if(successors,
                [](const auto& group) { return group->opens == nullptr && group->ends == nullptr; });
  for (const auto& group : successors) count_end(*group, *this, jobs);
}

bool pass_predecessors(job& fresh) { return fresh.start.pass(fresh); }

std::vector<job*> gated_jobs(bool take) {
  std::vector<job*> jobs;
  for (gate* each : gate_table()) {
    jobs.insert(jobs.end(), each->waiting.begin(), each->waiting.end());
    if (take) each->waiting.clear();
  }
  if (take) gate_table().clear();
  publish_gates();
  return jobs;
}

const std::unordered_set<gate*>& closed_gates() { return gate_table(); }

std::span<job* const> jobs_with_edges() { return job_list(); }

void list_job(job& linked) {
  if (linked.listed_at) return;
  linked.listed_at = job_list().size();
  job_list().push_back(&linked);
}

void unlist_job(job& ending) {
  if (!ending.listed_at) return;
  job_list().back()->listed_at = ending.listed_at;
  job_list()[*ending.listed_at] = job_list().back();
  job_list().pop_back();
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_task_declare_deps_array(starpu_task* task, unsigned count, starpu_task* predecessors[]) {
  if (task == nullptr) refuse(__func__, "the task is NULL");
  if (count == 0) return;
  freed jobs;
  std::optional<sidus::detail::node_hold> blocker;
  std::unique_lock held(edges_lock());
  blocker = give_job_if_blocked(*task);
  job& later = job_of(*task);
  const bool has_passed_gate = (later.was_submitted ? !later.is_over : task->status != STARPU_TASK_INIT) &&
                               later.start.waiting.empty();
  const bool goes_back = has_passed_gate && later.add_missing();
  if (has_passed_gate && !goes_back && task->destroy)
    remark("starpu_task_declare_deps: the task is ready already, and will not wait for these predecessors");
  if (goes_back) later.start.filled += later.start.groups.size();
  const auto size = static_cast<int>(count);
  const auto group = std::make_shared<edge_group>(edge_group{&later.start, nullptr, size, size});
  later.start.groups.push_back(group);
  if (goes_back && later.start.pass(later)) jobs.started.push_back(&later);
  follow_tasks(group, {predecessors, count}, jobs, __func__);
  held.unlock();
  resume(jobs);
}

void starpu_task_declare_end_deps_array(starpu_task* task, unsigned count, starpu_task* predecessors[]) {
  if (count == 0) return;
  freed jobs;
  std::optional<sidus::detail::node_hold> blocker;
  std::unique_lock held(edges_lock());
  job& later = job_for_end(task, blocker, __func__);
  ++later.end_holds;
  const auto size = static_cast<int>(count);
  follow_tasks(
      later.end_groups.emplace_back(std::make_shared<edge_group>(edge_group{nullptr, &later, size, size})),
      {predecessors, count}, jobs, __func__);
  held.unlock();
  resume(jobs);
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
  std::optional<sidus::detail::node_hold> blocker;
  const std::lock_guard held(edges_lock());
  job_for_end(task, blocker, __func__).end_holds += count;
}

void starpu_task_end_dep_release(starpu_task* task) {
  freed jobs;
  std::unique_lock held(edges_lock());
  if (task == nullptr || job_of(*task).end_holds <= 0) refuse(__func__, "the task's end is not held");
  release_end(job_of(*task), jobs);
  held.unlock();
  resume(jobs);
}
