#include "starpu/sched/context_changes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "starpu/core/combined_workers.hpp"
#include "starpu/core/inherited.hpp"
#include "starpu/sched/central_queue.hpp"
#include "starpu/sched/combined_tasks.hpp"
#include "starpu/sched/context_policies.hpp"
#include "starpu/sched/context_routing.hpp"
#include "starpu/sched/nesting.hpp"
#include "starpu/sched/policy_api.hpp"
#include "starpu/sched/polling.hpp"
#include "starpu/sched/program_drivers.hpp"
#include "starpu/sched/subsystems.hpp"
#include "starpu/sched/worker_collection.hpp"
#include "starpu/sched/worker_order.hpp"

namespace sidus::detail::capi {
namespace {

struct context_census {
  std::atomic<int> multiprocessors_given{0};

  std::mutex lock;
  // Under the lock, which comes after the contexts' own.
  std::array<bool, STARPU_NMAX_SCHED_CTXS> taken{};
  int watched = 0;
  /// Whether context 0 has counted all its unfinished tasks. It never sees those that have no job.
  bool first_counts_all = false;
};

context_census& census() { return process_state<context_census>(); }

/// A plain pointer, since a program may exit without shutting down.
constinit context_policies* hosted_contexts = nullptr;

/// In a change. Tasks keep to the fast path while there is only context 0, as it started.
void update_watch(context& changed) {
  session& now = current();
  const bool wanted = changed.live && (changed.id != 0 || changed.has_own_policy() ||
                                       changed.recipe.policy == nullptr || changed.workers != now.everyone);
  if (std::exchange(changed.watched, wanted) == wanted) return;
  context_census& table = census();
  const std::lock_guard held(table.lock);
  now.reasons_to_observe += wanted ? 1 : -1;
  const bool was_watched = table.watched != 0;
  table.watched += wanted ? 1 : -1;
  if (!was_watched || table.watched == 0)
    table.first_counts_all = wanted && now.runtime->threads().tasks_left() == 0;
}

/// In a change, and under the context's lock.
void choose_master(context& changed) {
  std::span<const int> members(changed.collection.workerids, changed.collection.nworkers);
  const worker_set cpus = changed.workers & cpu_workers_of(current());
  const worker_set& fit = cpus.any() ? cpus : changed.workers;
  const auto found = std::ranges::find_if(
      members, [&](int id) { return id < STARPU_NMAXWORKERS && fit[static_cast<std::size_t>(id)]; });
  changed.master = found != members.end() ? *found : -1;
}

/// In a change.
void admit_workers(context& changed, std::span<const int> workers) {
  std::vector<int> added;
  {
    const std::lock_guard held(changed.lock);
    for (const int id : workers) {
      if (changed.workers[static_cast<std::size_t>(id)]) continue;
      changed.workers.set(static_cast<std::size_t>(id));
      changed.collection.add(&changed.collection, id);
      added.push_back(id);
    }
    choose_master(changed);
  }
  update_nesting(changed);
  update_watch(changed);
  if (!added.empty() && changed.has_own_policy() && changed.recipe.policy->add_workers != nullptr)
    changed.recipe.policy->add_workers(changed.id, added.data(), static_cast<unsigned>(added.size()));
}

/// In a change. The policy is told while they are still members.
void dismiss_workers(context& changed, std::span<const int> workers) {
  std::vector<int> removed;
  worker_set staying = changed.workers;
  for (const int id : workers) {
    if (staying[static_cast<std::size_t>(id)]) removed.push_back(id);
    staying.reset(static_cast<std::size_t>(id));
  }
  if (!removed.empty() && changed.has_own_policy() && changed.recipe.policy->remove_workers != nullptr)
    changed.recipe.policy->remove_workers(changed.id, removed.data(), static_cast<unsigned>(removed.size()));
  {
    const std::lock_guard held(changed.lock);
    changed.workers = staying;
    for (const int id : removed) changed.collection.remove(&changed.collection, id);
    choose_master(changed);
  }
  update_nesting(changed);
}

void set_parent(context& child, unsigned parent) {
  {
    const std::lock_guard held(child.lock);
    child.parent = parent;
  }
  update_nesting(child);
}

/// In a change.
void dismiss_workers_and_policy(context& ending) {
  dismiss_workers(ending, ids_in(ending.workers));
  if (ending.has_own_policy() && ending.recipe.policy->deinit_sched != nullptr)
    ending.recipe.policy->deinit_sched(ending.id);
  ending.calls_policy = false;
}

unsigned take_context_slot() {
  context_census& table = census();
  const std::lock_guard held(table.lock);
  for (unsigned id = 0; id != no_context; ++id) {
    if (!std::exchange(table.taken[id], true)) return id;
  }
  refuse("starpu_sched_ctx_create",
         fmt::format("there are already {} contexts, which is the most", no_context));
}

void end_context(context& ending) {
  {
    const context_change changing(ending);
    dismiss_workers_and_policy(ending);
    ending.live = false;
    update_watch(ending);
  }
  for (context& other : context_slots()) {
    std::unique_lock held(other.lock);
    if (other.inheritor == ending.id) other.inheritor = no_context;
    const bool is_child = other.parent == ending.id;
    held.unlock();
    if (is_child) set_parent(other, no_context);
  }
  const std::lock_guard held(census().lock);
  census().taken[ending.id] = false;
}

/// Frees the number of context 0 if that was deleted, so that the next context becomes the default one.
void end_first_if_deleted() {
  context& first = context_slots()[0];
  std::unique_lock held(first.lock);
  if (must_postpone_change(first) || !std::exchange(first.is_deleted, false)) return;
  held.unlock();
  end_context(first);
}

void bequeath_workers(context& owner) {
  std::unique_lock held(owner.lock);
  const unsigned heir = owner.inheritor;
  const worker_set workers = owner.workers;
  held.unlock();
  if (heir != no_context && heir != owner.id) add_workers(context_slots()[heir], ids_in(workers));
}

/// Counts what belongs to no context too: acquires' callbacks, handles' ends and C++ tasks.
std::uint64_t tasks_outside_others(const context& own) {
  // The locks keep the others' counts still while the engine's is read.
  std::array<std::unique_lock<std::mutex>, STARPU_NMAX_SCHED_CTXS> held;
  std::int64_t others = 0;
  for (context& each : context_slots()) {
    if (&each == &own) continue;
    held[each.id] = std::unique_lock(each.lock);
    others += each.launched;
  }
  return current().runtime->threads().tasks_left() - static_cast<std::uint64_t>(others);
}

void wait_for_all_but_others(context& own, unsigned tasks_left) {
  engine& runtime = *current().runtime;
  const auto is_other = [&](const context& each) { return &each != &own && each.live; };
  if (std::ranges::none_of(context_slots(), is_other)) return runtime.waits().for_tasks(tasks_left);
  schedule_now(own);
  runtime.waits().until([&] { return tasks_outside_others(own) <= tasks_left; }, wait_style::polling);
}

void close_context(context& owner) {
  std::unique_lock held(owner.lock);
  const auto callback = owner.close_callback;
  void* const argument = owner.close_argument;
  held.unlock();
  if (callback != nullptr) callback(owner.id, argument);
  bequeath_workers(owner);
}

void open_first_context(session& now) {
  void_chosen_contexts();
  census().multiprocessors_given = 0;
  for (context& each : context_slots()) {
    each.launched = 0;
    each.is_deleted = false;
  }
  const starpu_conf& conf = now.conf;
  context_recipe recipe;
  recipe.name = "init";
  const bool is_given = conf.sched_policy != nullptr && std::getenv("STARPU_SCHED") == nullptr;
  recipe.policy = is_given ? conf.sched_policy : predefined_policy(now.policy_name);
  if (recipe.policy == nullptr) recipe.policy = predefined_policy("lws");
  recipe.policy_callback = conf.sched_policy_callback;
  if (conf.global_sched_ctx_min_priority != -1) recipe.least_priority = conf.global_sched_ctx_min_priority;
  if (conf.global_sched_ctx_max_priority != -1) recipe.most_priority = conf.global_sched_ctx_max_priority;
  (void)create_context(std::move(recipe), ids_in(now.everyone));
}

void close_all_contexts() {
  for (unsigned id = no_context; id-- != 0;) {
    if (context_slots()[id].live) end_context(context_slots()[id]);
  }
}

}  // namespace

void start_contexts(session& now) {
  restart_worker_orders();
  restart_gatherings();
  start_program_drivers(now);
  now.observers.push_back(&context_observer());
  hosted_contexts = new context_policies(*now.runtime);
  open_first_context(now);
}

void stop_contexts(session& now) {
  stop_program_drivers();
  delete std::exchange(hosted_contexts, nullptr);
  now.runtime->waits().for_tasks();
  close_all_contexts();
}

unsigned create_context(context_recipe recipe, std::span<const int> workers) {
  const starpu_sched_policy* policy = recipe.policy;
  if (policy != nullptr && policy->push_task == nullptr)
    refuse("starpu_sched_policy", "the policy has no push_task");
  end_first_if_deleted();
  const unsigned id = take_context_slot();
  context& fresh = context_slots()[id];
  const context_change changing(fresh);
  {
    const std::lock_guard held(fresh.lock);
    const bool wide = policy != nullptr && has_wide_priorities(*policy);
    fresh.least_priority.value = recipe.least_priority.value_or(wide ? INT_MIN : 0);
    fresh.least_priority.is_set = recipe.least_priority.has_value();
    fresh.most_priority.value = recipe.most_priority.value_or(wide ? INT_MAX : 0);
    fresh.most_priority.is_set = recipe.most_priority.has_value();
    fresh.user_data = recipe.user_data;
    fresh.policy_data = nullptr;
    for (std::atomic<unsigned>& each : fresh.priority_on) each = 0;
    fresh.calls_policy = policy != nullptr && (!is_central_queue(*policy) || has_program_drivers());
    fresh.forms_teams = policy != nullptr && forms_teams(*policy);
    fresh.parent = recipe.parent;
    fresh.first_multiprocessor = census().multiprocessors_given.fetch_add(recipe.multiprocessors);
    fresh.recipe = std::move(recipe);
    fresh.collection =
        empty_collection(fresh.worker_ids, policy != nullptr ? policy->worker_type : STARPU_WORKER_LIST);
    // A shutdown may have given up blocked tasks.
    fresh.unfinished = 0;
    fresh.when_idle = nullptr;
    fresh.is_deleted = false;
    fresh.inheritor = no_context;
    fresh.close_callback = nullptr;
  }
  fresh.live = true;
  if (fresh.has_own_policy() && policy->init_sched != nullptr) policy->init_sched(id);
  admit_workers(fresh, workers);
  for (const unsigned child : fresh.recipe.children) set_parent(context_slots()[child], id);
  if (fresh.forms_teams) (void)combine_by_halves();
  return id;
}

void delete_context(context& ending) {
  if (must_postpone_change(ending)) return policy_call::afterwards([&ending] { delete_context(ending); });
  // From here on, no task of its parent moves into it.
  set_parent(ending, no_context);
  wait_for_context(ending, 0);
  bequeath_workers(ending);
  if (ending.id != 0) return end_context(ending);
  {
    const std::lock_guard held(ending.lock);
    ending.is_deleted = true;
  }
  wait_for_context(ending, 0);
  const context_change changing(ending);
  dismiss_workers_and_policy(ending);
  update_watch(ending);
}

void add_workers(context& changed, std::span<const int> workers) {
  if (must_postpone_change(changed))
    return policy_call::afterwards(
        [&changed, ids = std::vector(workers.begin(), workers.end())] { add_workers(changed, ids); });
  std::vector<job*> stranded;
  worker_set before;
  {
    const context_change changing(changed);
    // An inheritor may have been deleted meanwhile.
    if (!changed.live) return;
    before = changed.workers;
    admit_workers(changed, workers);
    const std::lock_guard held(changed.lock);
    stranded.swap(changed.stranded);
  }
  requeue_tasks(changed, before);
  for (job* ready : stranded) {
    note_released();
    offer(changed, *ready);
  }
  ask_members(changed);
}

void remove_workers(context& changed, std::span<const int> workers) {
  if (must_postpone_change(changed))
    return policy_call::afterwards(
        [&changed, ids = std::vector(workers.begin(), workers.end())] { remove_workers(changed, ids); });
  worker_set before;
  {
    const context_change changing(changed);
    before = changed.workers;
    dismiss_workers(changed, workers);
    update_watch(changed);
  }
  requeue_tasks(changed, before);
  ask_members(changed);
}

void close_when_idle(context& owner) {
  {
    const std::lock_guard held(owner.lock);
    owner.when_idle = &close_context;
    ++owner.unfinished;
  }
  count_finished(owner);
}

void wait_for_context(context& owner, unsigned tasks_left) {
  context_census& table = census();
  if (std::unique_lock held(table.lock); owner.id == 0 && !table.first_counts_all) {
    held.unlock();
    wait_for_all_but_others(owner, tasks_left);
    if (tasks_left != 0) return;
    held.lock();
    table.first_counts_all = table.watched != 0 && current().runtime->threads().tasks_left() == 0;
    return;
  }
  schedule_now(owner);
  const auto count_waiter = [&](int change) {
    const std::lock_guard held(owner.lock);
    owner.waiters += change;
  };
  count_waiter(1);
  current().runtime->waits().until([&] {
    const std::lock_guard held(owner.lock);
    return owner.unfinished <= tasks_left;
  });
  count_waiter(-1);
}

void wait_for_own_tasks(unsigned tasks_left) {
  const unsigned id = chosen_context();
  if (id == no_context || !context_slots()[id].live) return current().runtime->waits().for_tasks(tasks_left);
  wait_for_all_but_others(context_slots()[id], tasks_left);
}

}  // namespace sidus::detail::capi
