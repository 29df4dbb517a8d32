#include "starpu/tasks/job.hpp"

#include "starpu/core/codelet_calls.hpp"
#include "starpu/core/inherited.hpp"
#include "starpu/tasks/tags.hpp"

namespace sidus::detail::capi {
namespace {

std::vector<job*>& job_list() { return process_state<std::vector<job*>>(); }

}  // namespace

std::unique_lock<std::mutex> job::lock() {
  if (std::unique_lock own(own_lock); !has_edges) return own;
  return std::unique_lock(edges_lock());
}

job& job_of(starpu_task& task) {
  // One thread may wait for a task while another submits it.
  const std::atomic_ref<void*> slot(task.starpu_private);
  void* known = slot.load(std::memory_order_acquire);
  if (known != nullptr) return *static_cast<job*>(known);
  auto fresh = std::make_unique<job>(task);
  return slot.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *static_cast<job*>(known);
}

job& job_with_edges(starpu_task& task) {
  job& linked = job_of(task);
  if (linked.has_edges) return linked;
  const std::lock_guard own(linked.own_lock);
  linked.has_edges = true;
  linked.listed_at = job_list().size();
  job_list().push_back(&linked);
  return linked;
}

std::span<job* const> jobs_with_edges() { return job_list(); }

void wait_for_job(job& awaited, const char* function) {
  engine& runtime = *current(function).runtime;
  std::unique_lock looking = awaited.lock();
  const task_ref submitted = awaited.self != nullptr ? ref_to(*awaited.self) : task_ref{};
  const bool was_submitted = awaited.was_submitted;
  looking.unlock();
  if (!was_submitted) {
    const std::lock_guard held(edges_lock());
    (void)job_with_edges(awaited.task);
  }
  const watched_wait watched(runtime.stalls(), function, nowhere, submitted);
  runtime.waits().until([&] {
    const std::unique_lock held = awaited.lock();
    awaited.is_awaited = !awaited.is_over || awaited.in_flight != 0;
    return !awaited.is_awaited;
  });
}

void forget_job(job& over) {
  // It waits for the thread that has just ended the job's flight.
  std::unique_lock held = over.lock();
  over.task.starpu_private = nullptr;
  if (over.has_edges) {
    if (over.task.use_tag) forget_task_of_tag(over.task);
    for (const auto& group : over.end_groups) group->ends = nullptr;
    over.predecessors.clear();
    job_list().back()->listed_at = over.listed_at;
    job_list()[over.listed_at] = job_list().back();
    job_list().pop_back();
  }
  held.unlock();
  delete &over;
}

std::span<task_observer* const> observers_of(const job& observed) {
  return observed.is_late ? std::span<task_observer* const>() : running->observers;
}

void dispatch(job& ready) {
  node& self = *ready.self;
  if (ready.has_kernel) {
    if (ready.workers.none()) fatal("a task was sent to no worker");
    const worker_choice chosen = worker_choice_of(*running, ready.workers);
    self.set_workers(chosen.members);
    self.processors &= chosen.members->kinds;
    if (self.processors == 0) fatal("a task was sent to a worker that cannot run it");
    set_streams(self, chosen.streams);
  }
  readmit_soon(self);
}

bool can_execute(starpu_task& task, unsigned worker, unsigned implementation) {
  const processor kind = worker_at(static_cast<int>(worker)).engine_worker.kind;
  const std::int32_t where =
      task.where == -1 && task.starpu_private != nullptr ? job_of(task).where : task.where;
  return task.cl != nullptr && implementation < STARPU_MAXIMPLEMENTATIONS &&
         kinds_of(*task.cl, where, bit(kind)) != 0 && kernel_of(*task.cl, kind, implementation) != nullptr &&
         (task.cl->can_execute == nullptr || task.cl->can_execute(worker, &task, implementation) != 0);
}

std::optional<unsigned> implementation_for(starpu_task& task, unsigned worker) {
  const int preferred = task.starpu_private != nullptr ? job_of(task).implementation : -1;
  if (preferred >= 0 && can_execute(task, worker, static_cast<unsigned>(preferred))) return preferred;
  for (unsigned index = 0; index != STARPU_MAXIMPLEMENTATIONS; ++index) {
    if (can_execute(task, worker, index)) return index;
  }
  return std::nullopt;
}

bool lacks_kernel(const starpu_task& task) {
  if (task.cl == nullptr) return true;
  const std::uint32_t where = task.where != -1 ? static_cast<std::uint32_t>(task.where) : task.cl->where;
  return where == STARPU_NOWHERE ||
         (where == 0 && kinds_of(*task.cl, -1, 7) == 0 && task.cl->hip_funcs[0] == nullptr &&
          task.cl->max_fpga_funcs[0] == nullptr);
}

}  // namespace sidus::detail::capi
