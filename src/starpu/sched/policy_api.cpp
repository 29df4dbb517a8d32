// The predefined policies, and what a policy of the application's calls.

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"
#include "starpu/core/combined_workers.hpp"
#include "starpu/sched/central_queue.hpp"
#include "starpu/sched/combined_tasks.hpp"
#include "starpu/sched/heteroprio.hpp"
#include "starpu/sched/policy_api.hpp"
#include "starpu/sched/polling.hpp"

namespace sidus::detail::capi {
namespace {

struct built_in_policy {
  const char* name;
  const char* description;
  bool wide_priorities;
  bool forms_teams = false;
};

constexpr const char* steals = "work stealing";
constexpr const char* in_order = "first come, first served";
constexpr const char* by_priority = "by priority";
constexpr const char* finishes_first = "earliest expected finish";
constexpr std::array built_in_policies{
    built_in_policy{"lws", steals, true},
    built_in_policy{"ws", steals, true},
    built_in_policy{"eager", in_order, false},
    built_in_policy{"prio", by_priority, true},
    built_in_policy{"random", steals, false},
    built_in_policy{"dm", finishes_first, false},
    built_in_policy{"dmda", finishes_first, false},
    built_in_policy{"dmdap", finishes_first, true},
    built_in_policy{"dmdar", finishes_first, false},
    built_in_policy{"dmdas", finishes_first, true},
    built_in_policy{"dmdasd", finishes_first, true},
    built_in_policy{"peager", in_order, false, true},
    built_in_policy{"pheft", finishes_first, true, true},
    built_in_policy{"heft", finishes_first, false},
    built_in_policy{"graph_test", by_priority, false},
    built_in_policy{"modular-pheft", finishes_first, true, true},
    built_in_policy{"modular-eager", in_order, true},
    built_in_policy{"modular-eager-prefetching", in_order, true},
    built_in_policy{"modular-eager-prio", by_priority, true},
    built_in_policy{"modular-prio", by_priority, true},
    built_in_policy{"modular-prio-prefetching", by_priority, true},
    built_in_policy{"modular-heteroprio", by_priority, true},
    built_in_policy{"modular-ws", steals, true},
    built_in_policy{"modular-random", steals, true},
    built_in_policy{"modular-random-prefetching", steals, true},
    built_in_policy{"modular-random-prio", steals, true},
    built_in_policy{"modular-random-prio-prefetching", steals, true},
    built_in_policy{"modular-gemm", finishes_first, true},
    built_in_policy{"modular-heft", finishes_first, true},
    built_in_policy{"modular-heft2", finishes_first, true},
    built_in_policy{"modular-heft-prio", finishes_first, true},
    built_in_policy{"modular-heteroprio-heft", finishes_first, true},
    built_in_policy{"modular-dmda", finishes_first, true},
    built_in_policy{"modular-dmdap", finishes_first, true},
    built_in_policy{"modular-dmdar", finishes_first, true},
    built_in_policy{"modular-dmdas", finishes_first, true},
};

/// Null if there is none of its name.
const built_in_policy* built_in_named_like(const starpu_sched_policy& policy) {
  const std::string_view name = policy.policy_name != nullptr ? policy.policy_name : "";
  const auto* found =
      std::ranges::find_if(built_in_policies, [&](const built_in_policy& each) { return each.name == name; });
  return found != built_in_policies.end() ? found : nullptr;
}

struct policy_catalogue {
  policy_catalogue() {
    for (std::size_t index = 0; index != built_in_policies.size(); ++index) {
      policies[index] =
          central_queue_policy(std::string_view(built_in_policies[index].description) != in_order);
      policies[index].policy_name = built_in_policies[index].name;
      policies[index].policy_description = built_in_policies[index].description;
      list[index] = &policies[index];
    }
    list[built_in_policies.size()] = &heteroprio_policy();
  }

  std::array<starpu_sched_policy, built_in_policies.size()> policies{};
  std::array<starpu_sched_policy*, built_in_policies.size() + 2> list{};
};

/// Whether the task's `where`, its worker and its set of workers allow this one.
bool may_go_to(unsigned worker, const starpu_task& task, const char* function) {
  (void)worker_at(static_cast<int>(worker), function);
  if (task.cl == nullptr) return false;
  if (task.workerids_len == 0) return true;
  return worker / 32 < task.workerids_len && (task.workerids[worker / 32] >> (worker % 32) & 1U) != 0;
}

int wake_for_policy(int worker, const char* function = __builtin_FUNCTION()) {
  if (running == nullptr) return 0;
  if (const std::span<const int> members = combined_members(worker); !members.empty())
    worker = members.front();
  (void)worker_at(worker, function);
  return ask_worker(worker) ? 1 : 0;
}

}  // namespace

starpu_sched_policy* predefined_policy(std::string_view name) {
  starpu_sched_policy** entry = starpu_sched_get_predefined_policies();
  while (*entry != nullptr && (*entry)->policy_name != name) ++entry;
  return *entry;
}

starpu_sched_policy& policy_or_default(std::string_view name) {
  if (starpu_sched_policy* found = predefined_policy(name.empty() ? current().policy_name : name))
    return *found;
  if (!name.empty())
    warn(fmt::format("there is no scheduling policy \"{}\"; the context gets \"lws\"", name));
  return **starpu_sched_get_predefined_policies();
}

worker_set workers_able_to_run(starpu_task& task) {
  worker_set able;
  for (unsigned id = 0; id != current().workers.size(); ++id)
    able[id] = starpu_worker_can_execute_task_first_impl(id, &task, nullptr) != 0;
  return able;
}

bool has_wide_priorities(const starpu_sched_policy& policy) {
  const built_in_policy* known = built_in_named_like(policy);
  return known != nullptr && known->wide_priorities;
}

bool forms_teams(const starpu_sched_policy& policy) {
  const built_in_policy* known = built_in_named_like(policy);
  return known != nullptr && known->forms_teams && is_central_queue(policy);
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

starpu_sched_policy** starpu_sched_get_predefined_policies() {
  static policy_catalogue catalogue;
  return catalogue.list.data();
}

starpu_sched_policy* starpu_sched_get_sched_policy() {
  return starpu_sched_ctx_get_sched_policy(default_context());
}

starpu_sched_policy* starpu_sched_get_sched_policy_in_ctx(unsigned sched_ctx_id) {
  return starpu_sched_ctx_get_sched_policy(sched_ctx_id);
}

void starpu_do_schedule() {
  for (context& owner : context_slots()) {
    if (owner.live) schedule_now(owner);
  }
}

int starpu_worker_can_execute_task(unsigned worker, starpu_task* task, unsigned implementation) {
  if (!combined_members(static_cast<int>(worker)).empty())
    return starpu_combined_worker_can_execute_task(worker, task, implementation);
  return may_go_to(worker, *task, __func__) && implementation < STARPU_MAXIMPLEMENTATIONS &&
                 can_execute(*task, worker, implementation)
             ? 1
             : 0;
}

int starpu_worker_can_execute_task_impl(unsigned worker, starpu_task* task, unsigned* implementation_mask) {
  unsigned mask = 0;
  for (unsigned index = 0; index != STARPU_MAXIMPLEMENTATIONS; ++index) {
    if (starpu_worker_can_execute_task(worker, task, index) != 0) mask |= 1U << index;
  }
  if (implementation_mask != nullptr) *implementation_mask = mask;
  return mask != 0 ? 1 : 0;
}

int starpu_worker_can_execute_task_first_impl(unsigned worker, starpu_task* task, unsigned* implementation) {
  for (unsigned index = 0; index != STARPU_MAXIMPLEMENTATIONS; ++index) {
    if (starpu_worker_can_execute_task(worker, task, index) == 0) continue;
    if (implementation != nullptr) *implementation = index;
    return 1;
  }
  return 0;
}

int starpu_worker_type_can_execute_task(starpu_worker_archtype type, const starpu_task* task) {
  for (unsigned id = 0; const worker_entry& each : current().workers) {
    if (each.type == type &&
        starpu_worker_can_execute_task_impl(id, const_cast<starpu_task*>(task), nullptr) != 0)
      return 1;
    ++id;
  }
  return 0;
}

int starpu_push_local_task(int worker, starpu_task* task, int /*back*/) {
  if (combined_members(worker).empty()) (void)worker_at(worker);
  if (!join_parallel_task(*task, worker)) take_from_policy(*task, worker, __func__);
  return 0;
}

int starpu_push_task_end(starpu_task* task) {
  task->scheduled = 1;
  return 0;
}

int starpu_wake_worker_relax(int worker) { return wake_for_policy(worker); }
int starpu_wake_worker_relax_light(int worker) { return wake_for_policy(worker); }
int starpu_wake_worker_no_relax(int worker) { return wake_for_policy(worker); }
int starpu_wake_worker_locked(int worker) { return wake_for_policy(worker); }

void starpu_wake_all_blocked_workers() {
  for (context& owner : context_slots()) ask_members(owner);
}

// Hints. A device fetches a task's data once it has been given the task.
int starpu_get_prefetch_flag() { return 0; }
int starpu_prefetch_task_input_on_node(starpu_task*, unsigned) { return 0; }
int starpu_prefetch_task_input_on_node_prio(starpu_task*, unsigned, int) { return 0; }
int starpu_idle_prefetch_task_input_on_node(starpu_task*, unsigned) { return 0; }
int starpu_idle_prefetch_task_input_on_node_prio(starpu_task*, unsigned, int) { return 0; }
int starpu_prefetch_task_input_for(starpu_task*, unsigned) { return 0; }
int starpu_prefetch_task_input_for_prio(starpu_task*, unsigned, int) { return 0; }
int starpu_idle_prefetch_task_input_for(starpu_task*, unsigned) { return 0; }
int starpu_idle_prefetch_task_input_for_prio(starpu_task*, unsigned, int) { return 0; }
void starpu_sched_task_break(starpu_task*) {}
