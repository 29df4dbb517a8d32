// The functions of starpu_sched_ctx.h.

#include <fmt/core.h>

#include <algorithm>
#include <cstdarg>
#include <cstdlib>
#include <numeric>

#include "starpu/core/pointer_list.hpp"
#include "starpu/sched/context_changes.hpp"
#include "starpu/sched/context_routing.hpp"
#include "starpu/sched/parallel_team.hpp"
#include "starpu/sched/policy_api.hpp"
#include "starpu/sched/polling.hpp"

using namespace sidus::detail::capi;

namespace {

std::span<const int> checked_workers(const int* workers, std::size_t count,
                                     const char* function = __builtin_FUNCTION()) {
  if (workers == nullptr && count != 0) refuse(function, "the list of workers is NULL");
  for (const int id : std::span(workers, count)) (void)worker_at(id, function);
  return {workers, count};
}

/// A `List` is a `va_list` or a `pointer_list`.
template <class List>
void read_context_keywords(List& arguments, context_recipe& recipe) {
  while (const int keyword = take_keyword(arguments)) {
    switch (keyword) {
      case STARPU_SCHED_CTX_POLICY_NAME:
        if (const char* name = take_value<const char*>(arguments)) recipe.policy = &policy_or_default(name);
        break;
      case STARPU_SCHED_CTX_POLICY_STRUCT:
        if (auto* policy = take_value<starpu_sched_policy*>(arguments)) recipe.policy = policy;
        break;
      case STARPU_SCHED_CTX_POLICY_MIN_PRIO: recipe.least_priority = take_number<int>(arguments); break;
      case STARPU_SCHED_CTX_POLICY_MAX_PRIO: recipe.most_priority = take_number<int>(arguments); break;
      case STARPU_SCHED_CTX_HIERARCHY_LEVEL: recipe.hierarchy_level = take_number<unsigned>(arguments); break;
      case STARPU_SCHED_CTX_AWAKE_WORKERS: recipe.awake_workers = true; break;
      case STARPU_SCHED_CTX_POLICY_INIT:
        recipe.policy_callback = take_value<void (*)(unsigned)>(arguments);
        break;
      case STARPU_SCHED_CTX_USER_DATA: recipe.user_data = take_value<void*>(arguments); break;
      case STARPU_SCHED_CTX_NESTED:
        recipe.parent = context_slot(take_number<unsigned>(arguments), "starpu_sched_ctx_create").id;
        break;
      case STARPU_SCHED_CTX_CUDA_NSMS: recipe.multiprocessors = take_number<int>(arguments); break;
      case STARPU_SCHED_CTX_SUB_CTXS: {
        const int* children = take_value<const int*>(arguments);
        const int count = take_number<int>(arguments);
        for (int index = 0; index < count; ++index)
          recipe.children.push_back(
              context_at(static_cast<unsigned>(children[index]), "starpu_sched_ctx_create").id);
        break;
      }
      case pointer_list_keyword: read_context_keywords(*take_value<pointer_list*>(arguments), recipe); break;
      default:
        refuse("starpu_sched_ctx_create",
               fmt::format("{} is not a keyword; the list must end with 0", keyword));
    }
  }
}

/// For the caller to free.
template <class Item>
Item* allocated_copy(const std::vector<Item>& items) {
  auto* copy = static_cast<Item*>(std::malloc(std::max<std::size_t>(items.size(), 1) * sizeof(Item)));
  if (copy == nullptr) refuse("starpu_sched_ctx", "there is no memory for a list");
  std::ranges::copy(items, copy);
  return copy;
}

std::vector<int> listed_workers(context& owner) {
  const std::lock_guard held(owner.lock);
  std::vector<int> ids(owner.collection.workerids, owner.collection.workerids + owner.collection.nworkers);
  std::erase_if(ids, starpu_worker_is_combined_worker);
  return ids;
}

/// The first context with no policy that has this worker as its master, or as another member.
unsigned context_without_policy(int worker, bool as_master) {
  for (context& owner : context_slots()) {
    if (starpu_sched_ctx_contains_worker(worker, owner.id) == 0) continue;
    const std::lock_guard held(owner.lock);
    if (owner.recipe.policy == nullptr && (owner.master == worker) == as_master) return owner.id;
  }
  return no_context;
}

/// Null unless it lives.
starpu_sched_policy* policy_in(context& owner) {
  const std::lock_guard held(owner.lock);
  return owner.live ? owner.recipe.policy : nullptr;
}

std::vector<unsigned> contexts_with(int worker) {
  std::vector<unsigned> ids;
  for (context& owner : context_slots()) {
    if (starpu_sched_ctx_contains_worker(worker, owner.id) != 0) ids.push_back(owner.id);
  }
  return ids;
}

}  // namespace

unsigned starpu_sched_ctx_create(int* workers, int count, const char* name, ...) {
  std::vector<int> everyone(current().workers.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  va_list arguments;
  va_start(arguments, name);
  context_recipe recipe;
  read_context_keywords(arguments, recipe);
  va_end(arguments);
  recipe.name = name != nullptr ? name : "";
  if (count < -1) refuse(__func__, fmt::format("the number of workers is {}", count));
  return create_context(std::move(recipe),
                        count == -1 ? everyone : checked_workers(workers, static_cast<std::size_t>(count)));
}

void starpu_sched_ctx_delete(unsigned sched_ctx_id) {
  require_may_block();
  delete_context(context_at(sched_ctx_id));
}

void starpu_sched_ctx_add_workers(int* workers, unsigned count, unsigned sched_ctx_id) {
  add_workers(context_at(sched_ctx_id), checked_workers(workers, count));
}

void starpu_sched_ctx_remove_workers(int* workers, unsigned count, unsigned sched_ctx_id) {
  // The list may be the context's own.
  const std::span<const int> given = checked_workers(workers, count);
  remove_workers(context_at(sched_ctx_id), std::vector(given.begin(), given.end()));
}

void starpu_sched_ctx_set_inheritor(unsigned sched_ctx_id, unsigned inheritor) {
  (void)context_slot(inheritor);
  context& owner = context_slot(sched_ctx_id);
  const std::lock_guard held(owner.lock);
  owner.inheritor = inheritor;
}

unsigned starpu_sched_ctx_get_inheritor(unsigned sched_ctx_id) {
  context& owner = context_slot(sched_ctx_id);
  const std::lock_guard held(owner.lock);
  return owner.inheritor;
}

void starpu_sched_ctx_finished_submit(unsigned sched_ctx_id) {
  if (context& owner = context_slot(sched_ctx_id); owner.live) close_when_idle(owner);
}

void starpu_sched_ctx_register_close_callback(unsigned sched_ctx_id, void (*callback)(unsigned, void*),
                                              void* argument) {
  context& owner = context_at(sched_ctx_id);
  const std::lock_guard held(owner.lock);
  owner.close_callback = callback;
  owner.close_argument = argument;
}

void starpu_sched_ctx_set_context(unsigned* sched_ctx_id) {
  choose_context(sched_ctx_id == nullptr ? no_context : context_slot(*sched_ctx_id).id);
}

unsigned starpu_sched_ctx_get_context() { return chosen_context(); }

unsigned starpu_sched_ctx_get_ctx_for_task(starpu_task* task) {
  return task->sched_ctx != no_context ? task->sched_ctx : default_context();
}

int starpu_task_submit_to_ctx(starpu_task* task, unsigned sched_ctx_id) {
  if (task == nullptr) refuse(__func__, "the task is NULL");
  task->sched_ctx = sched_ctx_id;
  return starpu_task_submit(task);
}

int starpu_task_wait_for_all_in_ctx(unsigned sched_ctx_id) {
  return starpu_task_wait_for_n_submitted_in_ctx(sched_ctx_id, 0);
}

int starpu_task_wait_for_n_submitted_in_ctx(unsigned sched_ctx_id, unsigned count) {
  require_may_block();
  context& owner = context_slot(sched_ctx_id != no_context ? sched_ctx_id : default_context());
  if (owner.live) wait_for_context(owner, count);
  return 0;
}

unsigned starpu_sched_ctx_get_workers_list(unsigned sched_ctx_id, int** workers) {
  const std::vector<int> ids = listed_workers(context_slot(sched_ctx_id));
  *workers = allocated_copy(ids);
  return static_cast<unsigned>(ids.size());
}

unsigned starpu_sched_ctx_get_workers_list_raw(unsigned sched_ctx_id, int** workers) {
  context& owner = context_slot(sched_ctx_id);
  const std::lock_guard held(owner.lock);
  *workers = owner.collection.workerids;
  return owner.collection.nworkers;
}

unsigned starpu_sched_ctx_get_nworkers(unsigned sched_ctx_id) {
  return static_cast<unsigned>(context_slot(sched_ctx_id).members().count());
}

unsigned starpu_sched_ctx_get_nshared_workers(unsigned first_ctx_id, unsigned second_ctx_id) {
  return static_cast<unsigned>(
      (context_at(first_ctx_id).members() & context_at(second_ctx_id).members()).count());
}

unsigned starpu_sched_ctx_contains_worker(int worker, unsigned sched_ctx_id) {
  const worker_set members = context_slot(sched_ctx_id).members();
  return worker >= 0 && worker < STARPU_NMAXWORKERS && members[static_cast<std::size_t>(worker)] ? 1 : 0;
}

unsigned starpu_sched_ctx_contains_type_of_worker(starpu_worker_archtype type, unsigned sched_ctx_id) {
  const auto has_type = [&](int id) { return type == STARPU_ANY_WORKER || worker_at(id).type == type; };
  return std::ranges::any_of(listed_workers(context_slot(sched_ctx_id)), has_type) ? 1 : 0;
}

unsigned starpu_sched_ctx_overlapping_ctxs_on_worker(int worker) {
  return contexts_with(worker).size() > 1 ? 1 : 0;
}

unsigned starpu_sched_ctx_worker_get_id(unsigned sched_ctx_id) {
  const int me = starpu_worker_get_id();
  return static_cast<unsigned>(starpu_sched_ctx_contains_worker(me, sched_ctx_id) != 0 ? me : -1);
}

int starpu_sched_ctx_get_worker_rank(unsigned sched_ctx_id) {
  const int me = starpu_worker_get_id();
  const std::vector<int> ids = listed_workers(context_slot(sched_ctx_id));
  if (std::ranges::count(ids, me) == 0) return -1;
  return static_cast<int>(std::ranges::count_if(ids, [&](int id) { return id < me; }));
}

unsigned starpu_worker_get_sched_ctx_list(int worker, unsigned** sched_ctx_ids) {
  const std::vector<unsigned> ids = contexts_with(worker);
  *sched_ctx_ids = allocated_copy(ids);
  return static_cast<unsigned>(ids.size());
}

void starpu_sched_ctx_display_workers(unsigned sched_ctx_id, FILE* output) {
  const std::vector<int> ids = listed_workers(context_at(sched_ctx_id));
  std::fprintf(output, "[sched_ctx %u]: %zu worker%s\n", sched_ctx_id, ids.size(),
               ids.size() == 1 ? "" : "s");
  for (const int id : ids) std::fprintf(output, "\t\t%s\n", worker_at(id).name.c_str());
}

starpu_worker_collection* starpu_sched_ctx_get_worker_collection(unsigned sched_ctx_id) {
  context& owner = context_slot(sched_ctx_id);
  return owner.live ? &owner.collection : nullptr;
}

// A context has its collection for as long as it lives.
starpu_worker_collection* starpu_sched_ctx_create_worker_collection(unsigned sched_ctx_id,
                                                                    starpu_worker_collection_type type) {
  context& owner = context_at(sched_ctx_id);
  const std::lock_guard held(owner.lock);
  owner.collection.type = type;
  owner.collection.collection_private = type == STARPU_WORKER_TREE ? starpu_workers_get_tree() : nullptr;
  return &owner.collection;
}

void starpu_sched_ctx_delete_worker_collection(unsigned sched_ctx_id) { (void)context_slot(sched_ctx_id); }

unsigned starpu_sched_ctx_get_hierarchy_level(unsigned sched_ctx_id) {
  return context_slot(sched_ctx_id).recipe.hierarchy_level;
}

void* starpu_sched_ctx_get_user_data(unsigned sched_ctx_id) { return context_slot(sched_ctx_id).user_data; }

void starpu_sched_ctx_set_user_data(unsigned sched_ctx_id, void* user_data) {
  context_slot(sched_ctx_id).user_data = user_data;
}

void* starpu_sched_ctx_get_policy_data(unsigned sched_ctx_id) {
  return context_slot(sched_ctx_id).policy_data;
}

void starpu_sched_ctx_set_policy_data(unsigned sched_ctx_id, void* policy_data) {
  context_slot(sched_ctx_id).policy_data = policy_data;
}

starpu_sched_policy* starpu_sched_ctx_get_sched_policy(unsigned sched_ctx_id) {
  return policy_in(context_slot(sched_ctx_id));
}

void (*starpu_sched_ctx_get_sched_policy_callback(unsigned sched_ctx_id))(unsigned) {
  return context_slot(sched_ctx_id).recipe.policy_callback;
}

unsigned starpu_sched_ctx_has_starpu_scheduler(unsigned sched_ctx_id, unsigned* awake_workers) {
  context& owner = context_slot(sched_ctx_id);
  *awake_workers = owner.recipe.awake_workers ? 1 : 0;
  return policy_in(owner) != nullptr ? 1 : 0;
}

void starpu_sched_ctx_get_available_cpuids(unsigned sched_ctx_id, int** cpuids, int* count) {
  std::vector<int> found;
  for (const int id : listed_workers(context_at(sched_ctx_id))) {
    if (worker_at(id).type == STARPU_CPU_WORKER) found.push_back(starpu_worker_get_bindid(id));
  }
  *cpuids = allocated_copy(found);
  *count = static_cast<int>(found.size());
}

void starpu_sched_ctx_bind_current_thread_to_cpuid(unsigned cpuid) {
  starpu_bind_thread_on_cpu(static_cast<int>(cpuid));
}

void* starpu_sched_ctx_exec_parallel_code(void* (*function)(void*), void* argument, unsigned sched_ctx_id) {
  void* result = nullptr;
  with_workers_asleep(context_at(sched_ctx_id).members() & cpu_workers_of(current()),
                      [&] { result = function(argument); });
  return result;
}

unsigned starpu_sched_ctx_master_get_context(int worker) { return context_without_policy(worker, true); }

unsigned starpu_worker_is_slave_somewhere(int worker) {
  return context_without_policy(worker, false) != no_context ? 1 : 0;
}

void starpu_sched_ctx_move_task_to_ctx_locked(starpu_task* task, unsigned sched_ctx_id,
                                              unsigned /*with_repush*/) {
  context& to = context_at(sched_ctx_id);
  job& moved = release_from_policy(*task, __func__);
  context& from = context_slots()[std::exchange(task->sched_ctx, sched_ctx_id)];
  count_submitted(to);
  count_launched(from, -1);
  count_launched(to, 1);
  policy_call::afterwards([&moved, &from, &to] {
    moved.around_kernel = nullptr;
    moved.workers = workers_able_to_run(moved.task);
    offer(to, moved);
    count_finished(from);
  });
}

void starpu_sched_ctx_revert_task_counters_ctx_locked(unsigned sched_ctx_id, double /*flops*/) {
  (void)context_slot(sched_ctx_id);
}

int starpu_sched_ctx_get_nsms(unsigned sched_ctx_id) {
  return context_slot(sched_ctx_id).recipe.multiprocessors;
}

int starpu_sched_ctx_get_stream_worker(unsigned sched_ctx_id) {
  for (const int id : listed_workers(context_slot(sched_ctx_id))) {
    if (worker_at(id).type == STARPU_CUDA_WORKER) return id;
  }
  return -1;
}

unsigned starpu_worker_get_sched_ctx_id_stream(unsigned worker) {
  const auto id = static_cast<int>(worker);
  return starpu_worker_get_type(id) == STARPU_CUDA_WORKER ? context_without_policy(id, true) : no_context;
}

void starpu_sched_ctx_get_sms_interval(int worker, int* start, int* end) {
  const context& owner = context_slot(starpu_worker_get_sched_ctx_id_stream(static_cast<unsigned>(worker)));
  *start = owner.first_multiprocessor;
  *end = *start + owner.recipe.multiprocessors;
}

void starpu_sched_ctx_set_priority(int* workers, int count, unsigned sched_ctx_id, unsigned priority) {
  context& owner = context_at(sched_ctx_id);
  for (const int id : checked_workers(workers, static_cast<std::size_t>(std::max(count, 0))))
    owner.priority_on[static_cast<std::size_t>(id)] = priority;
}

unsigned starpu_sched_ctx_get_priority(int worker, unsigned sched_ctx_id) {
  (void)worker_at(worker);
  return context_slot(sched_ctx_id).priority_on[static_cast<std::size_t>(worker)];
}

// Hints.
void starpu_sched_ctx_worker_shares_tasks_lists(int, int) {}
void starpu_sched_ctx_list_task_counters_increment(unsigned, int) {}
void starpu_sched_ctx_list_task_counters_decrement(unsigned, int) {}
void starpu_sched_ctx_list_task_counters_reset(unsigned, int) {}
void starpu_sched_ctx_list_task_counters_increment_all_ctx_locked(starpu_task*, unsigned) {}
void starpu_sched_ctx_list_task_counters_decrement_all_ctx_locked(starpu_task*, unsigned) {}
void starpu_sched_ctx_list_task_counters_reset_all(starpu_task*, unsigned) {}

int starpu_task_wait_for_all() { return starpu_task_wait_for_n_submitted(0); }

int starpu_task_wait_for_n_submitted(unsigned count) {
  require_may_block("starpu_task_wait_for_all");
  if (running == nullptr) return 0;
  sidus::detail::engine& runtime = *running->runtime;
  const sidus::detail::watched_wait watched(runtime.stalls(),
                                            count == 0 ? "starpu_task_wait_for_all" : __func__);
  wait_for_own_tasks(count);
  return 0;
}
