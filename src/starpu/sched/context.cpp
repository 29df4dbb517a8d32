#include "starpu/sched/context.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "starpu/core/combined_workers.hpp"
#include "starpu/core/inherited.hpp"
#include "starpu/sched/central_queue.hpp"
#include "starpu/sched/nesting.hpp"
#include "starpu/sched/polling.hpp"
#include "starpu/sched/program_drivers.hpp"

namespace sidus::detail::capi {
namespace {

struct context_table {
  context_table() {
    for (unsigned id = 0; id != slots.size(); ++id) slots[id].id = id;
  }

  /// The last is that of `no_context`, which never lives.
  std::array<context, STARPU_NMAX_SCHED_CTXS + 1> slots;
  std::atomic<int> multiprocessors_given{0};
  /// Changes at each start, which voids the threads' choices.
  std::atomic<unsigned> era{0};

  std::mutex lock;
  // Under the lock, which comes after the contexts' own.
  std::array<bool, STARPU_NMAX_SCHED_CTXS> taken{};
  int watched = 0;
  /// Whether context 0 has counted all its unfinished tasks. It never sees those that have no job.
  bool first_counts_all = false;
};

context_table& all_contexts() { return process_state<context_table>(); }

struct context_thread {
  unsigned chosen = no_context;
  unsigned era = 0;
  int policy_calls = 0;
  /// How many of those are into each context.
  std::array<int, STARPU_NMAX_SCHED_CTXS> shared{};
  /// The contexts that it is changing, and the last of them.
  std::bitset<STARPU_NMAX_SCHED_CTXS> exclusive;
  context* changing = nullptr;
  std::vector<std::function<void()>> postponed;
};
thread_local context_thread context_state;

void call_postponed() {
  if (context_state.policy_calls != 0 || context_state.changing != nullptr) return;
  if (context_state.postponed.empty()) return;
  for (const auto& function : std::exchange(context_state.postponed, {})) function();
}

/// Whether this thread is inside a policy in such a way that it cannot change the context now.
bool must_postpone_change(const context& changed) {
  return context_state.exclusive[changed.id] ||
         std::ranges::any_of(context_state.shared, [](int calls) { return calls != 0; });
}

/// Keeps all other threads out of a context's policy.
class context_change {
 public:
  explicit context_change(context& changed) {
    changed.policy_lock.lock();
    context_state.exclusive.set(changed.id);
    outer_ = std::exchange(context_state.changing, &changed);
  }
  ~context_change() {
    context_state.exclusive.reset(context_state.changing->id);
    std::exchange(context_state.changing, outer_)->policy_lock.unlock();
    call_postponed();
  }
  context_change(const context_change&) = delete;
  context_change& operator=(const context_change&) = delete;

 private:
  context* outer_;
};

/// In a change. Tasks keep to the fast path while there is only context 0, as it started.
void update_watch(context& changed) {
  session& now = current();
  const bool wanted = changed.live && (changed.id != 0 || changed.has_own_policy() ||
                                       changed.recipe.policy == nullptr || changed.workers != now.everyone);
  if (std::exchange(changed.watched, wanted) == wanted) return;
  context_table& table = all_contexts();
  const std::lock_guard held(table.lock);
  now.reasons_to_observe += wanted ? 1 : -1;
  const bool was_watched = table.watched != 0;
  table.watched += wanted ? 1 : -1;
  if (!was_watched || table.watched == 0)
    table.first_counts_all = wanted && now.runtime->room().threads.tasks_left() == 0;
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
  context_table& table = all_contexts();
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
  const std::lock_guard held(all_contexts().lock);
  all_contexts().taken[ending.id] = false;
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
  return current().runtime->room().threads.tasks_left() - static_cast<std::uint64_t>(others);
}

void wait_for_all_but_others(context& own, unsigned tasks_left) {
  engine& runtime = *current().runtime;
  const auto is_other = [&](const context& each) { return &each != &own && each.live; };
  if (std::ranges::none_of(context_slots(), is_other)) return runtime.wait_for_all_but(tasks_left);
  schedule_now(own);
  runtime.wait_until([&] { return tasks_outside_others(own) <= tasks_left; }, wait_style::polling);
}

}  // namespace

std::span<context> context_slots() { return std::span(all_contexts().slots).first(no_context); }

context& context_slot(unsigned id, const char* function) {
  if (id > no_context) refuse(function, fmt::format("there is no scheduling context {}", id));
  return all_contexts().slots[id];
}

context& context_in_hand() {
  return context_state.changing != nullptr ? *context_state.changing : context_at(default_context());
}

context& context_at(unsigned id, const char* function) {
  (void)current(function);
  if (id >= no_context || !context_slots()[id].live)
    refuse(function, fmt::format("there is no scheduling context {}", id));
  return context_slots()[id];
}

unsigned chosen_context() {
  return context_state.era == all_contexts().era ? context_state.chosen : no_context;
}

void choose_context(unsigned id) {
  context_state.chosen = id;
  context_state.era = all_contexts().era;
}

unsigned default_context() {
  const unsigned id = chosen_context();
  return id < no_context && context_slots()[id].live ? id : 0;
}

void open_first_context(session& now) {
  ++all_contexts().era;
  all_contexts().multiprocessors_given = 0;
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
    fresh.first_multiprocessor = all_contexts().multiprocessors_given.fetch_add(recipe.multiprocessors);
    fresh.recipe = std::move(recipe);
    fresh.collection =
        empty_collection(fresh.worker_ids, policy != nullptr ? policy->worker_type : STARPU_WORKER_LIST);
    // A shutdown may have given up blocked tasks.
    fresh.unfinished = 0;
    fresh.closing = fresh.is_deleted = false;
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

void count_submitted(context& owner) {
  const std::lock_guard held(owner.lock);
  ++owner.unfinished;
}

void count_launched(context& owner, int change) {
  const std::lock_guard held(owner.lock);
  owner.launched += change;
}

void count_finished(context& owner) {
  std::unique_lock held(owner.lock);
  // The last task still counts while the context closes, so that nobody deletes it meanwhile.
  if (owner.unfinished == 1 && std::exchange(owner.closing, false)) {
    const auto callback = owner.close_callback;
    void* argument = owner.close_argument;
    held.unlock();
    if (callback != nullptr) callback(owner.id, argument);
    bequeath_workers(owner);
    held.lock();
  }
  --owner.unfinished;
  if (owner.waiters != 0) current().runtime->room().news.ring();
}

void close_when_idle(context& owner) {
  {
    const std::lock_guard held(owner.lock);
    owner.closing = true;
    ++owner.unfinished;
  }
  count_finished(owner);
}

void wait_for_context(context& owner, unsigned tasks_left) {
  context_table& table = all_contexts();
  if (std::unique_lock held(table.lock); owner.id == 0 && !table.first_counts_all) {
    held.unlock();
    wait_for_all_but_others(owner, tasks_left);
    if (tasks_left != 0) return;
    held.lock();
    table.first_counts_all = table.watched != 0 && current().runtime->room().threads.tasks_left() == 0;
    return;
  }
  schedule_now(owner);
  const auto count_waiter = [&](int change) {
    const std::lock_guard held(owner.lock);
    owner.waiters += change;
  };
  count_waiter(1);
  current().runtime->wait_until([&] {
    const std::lock_guard held(owner.lock);
    return owner.unfinished <= tasks_left;
  });
  count_waiter(-1);
}

void wait_for_own_tasks(unsigned tasks_left) {
  const unsigned id = chosen_context();
  if (id == no_context || !context_slots()[id].live) return current().runtime->wait_for_all_but(tasks_left);
  wait_for_all_but_others(context_slots()[id], tasks_left);
}

policy_call::policy_call(context& called) : locked_(context_state.exclusive[called.id] ? nullptr : &called) {
  if (locked_ != nullptr && (context_state.shared[called.id]++ == 0)) called.policy_lock.lock_shared();
  ++context_state.policy_calls;
}

policy_call::policy_call() { ++context_state.policy_calls; }

policy_call::~policy_call() {
  if (locked_ != nullptr && --context_state.shared[locked_->id] == 0) locked_->policy_lock.unlock_shared();
  --context_state.policy_calls;
  call_postponed();
}

void policy_call::afterwards(std::function<void()> function) {
  context_state.postponed.push_back(std::move(function));
  call_postponed();
}

void policy_call::dispatch_afterwards(job& ready) {
  afterwards([&ready] { send_to_workers(ready); });
}

}  // namespace sidus::detail::capi
