#include "starpu/sched/nesting.hpp"

#include "starpu/core/inherited.hpp"
#include "starpu/core/topology.hpp"
#include "starpu/sched/parallel_team.hpp"

namespace sidus::detail::capi {
namespace {

struct nested_context {
  unsigned parent = no_context;
  int master = -1;
  bool awake_workers = false;
  worker_set cpus;
};

struct nesting_table {
  /// Whether any has a parent. While none has, no task takes the lock.
  std::atomic<bool> is_used{false};
  std::mutex lock;
  std::array<nested_context, no_context> contexts{};
  worker_set blocked;
};

nesting_table& nesting() { return process_state<nesting_table>(); }

thread_local std::optional<unsigned> running_task_parent;

/// Under the lock. `no_context` if there is none.
unsigned child_led_by(int worker, unsigned parent) {
  for (unsigned id = 0; parent != no_context && id != no_context; ++id) {
    if (nesting().contexts[id].parent == parent && nesting().contexts[id].master == worker) return id;
  }
  return no_context;
}

void run_in_child_if_master(job& running_job, const std::function<void()>& run) {
  const unsigned parent = running_job.task.sched_ctx;
  std::unique_lock held(nesting().lock);
  const unsigned id = child_led_by(starpu_worker_get_id(), parent);
  const nested_context child = id != no_context ? nesting().contexts[id] : nested_context{};
  // Counting it under the lock keeps the child from being deleted.
  if (id != no_context) count_submitted(context_slots()[id]);
  held.unlock();
  if (id == no_context) return run();

  running_job.task.sched_ctx = id;
  running_task_parent = parent;
  if (child.awake_workers && running_job.task.possibly_parallel != 0 && child.cpus.count() > 1)
    give_team(running_job, {child.cpus, child.cpus.count(), team_style::all_call});
  call_on_cores_of(child.awake_workers ? worker_set() : child.cpus, run);
  running_task_parent.reset();
  running_job.task.sched_ctx = parent;
  count_finished(context_slots()[id]);
}

}  // namespace

void update_nesting(context& changed) {
  const std::lock_guard held(nesting().lock);
  {
    const std::lock_guard reading(changed.lock);
    const bool is_nested = changed.live && changed.recipe.policy == nullptr && changed.master != -1;
    nesting().contexts[changed.id] = {is_nested ? changed.parent : no_context, changed.master,
                                      changed.recipe.awake_workers,
                                      changed.workers & cpu_workers_of(current())};
  }
  bool is_used = false;
  worker_set masters;
  nesting().blocked.reset();
  for (const nested_context& each : nesting().contexts) {
    if (each.parent == no_context) continue;
    is_used = true;
    masters.set(static_cast<std::size_t>(each.master));
    if (!each.awake_workers) nesting().blocked |= each.cpus;
  }
  nesting().blocked &= ~masters;
  nesting().is_used = is_used;
}

bool has_nested_contexts() { return nesting().is_used; }

worker_set blocked_workers() {
  if (!nesting().is_used) return {};
  const std::lock_guard held(nesting().lock);
  return nesting().blocked;
}

void prepare_for_nested(const context& owner, job& ready) {
  if (!nesting().is_used) return;
  const std::lock_guard held(nesting().lock);
  worker_set serving = ready.workers & ~nesting().blocked;
  bool has_child = false;
  for (const nested_context& each : nesting().contexts) {
    if (each.parent != owner.id) continue;
    has_child = true;
    // A policy of the program's may give such a task to any worker, which then runs it alone.
    if (each.awake_workers && ready.task.possibly_parallel != 0 && !owner.has_own_policy())
      serving &= ~worker_set(each.cpus).reset(static_cast<std::size_t>(each.master));
  }
  if (serving.any()) ready.workers = serving;
  if (has_child) ready.around_kernel = [&ready](const auto& run) { run_in_child_if_master(ready, run); };
}

std::optional<unsigned> parent_of_running_task() { return running_task_parent; }

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

unsigned starpu_sched_ctx_worker_is_master_for_child_ctx(int worker, unsigned sched_ctx_id) {
  const std::lock_guard held(nesting().lock);
  return child_led_by(worker, sched_ctx_id);
}

unsigned starpu_worker_is_blocked_in_parallel(int worker) {
  if (running == nullptr || worker < 0 || std::cmp_greater_equal(worker, running->workers.size())) return 0;
  return blocked_workers()[static_cast<std::size_t>(worker)] ||
                 running->runtime->scheduling().gangs().is_helping(engine_index_of(worker))
             ? 1
             : 0;
}
