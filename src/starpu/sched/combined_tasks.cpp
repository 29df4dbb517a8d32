#include "starpu/sched/combined_tasks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "starpu/core/combined_workers.hpp"
#include "starpu/core/inherited.hpp"
#include "starpu/sched/parallel_team.hpp"
#include "starpu/sched/program_drivers.hpp"

namespace sidus::detail::capi {
namespace {

/// A task whose policy is handing it to a team.
struct gathering {
  starpu_task* task;
  int size;
  /// The combined worker, or -1.
  int id;
  int copies = 0;
  int arrivals = 0;
  worker_set members{};
};

struct gathering_table {
  std::mutex lock;
  /// By the task, and by each copy that has not been handed out.
  std::map<const starpu_task*, std::shared_ptr<gathering>> gatherings;
  std::atomic<int> open_gatherings{0};
};

gathering_table& all_gatherings() { return process_state<gathering_table>(); }

team_style style_of(const job& ready) {
  return ready.task.cl->type == STARPU_SPMD ? team_style::all_call : team_style::leader_calls;
}

void open_gathering(starpu_task* task, int size, int id, const char* function = __builtin_FUNCTION()) {
  if (task == nullptr || task->cl == nullptr || task->cl->type == STARPU_SEQ)
    refuse(function, "the task's codelet is neither STARPU_SPMD nor STARPU_FORKJOIN");
  if (size < 1 || std::cmp_greater(size, cpu_workers_of(current(function)).count()))
    refuse(function, fmt::format("the CPU workers cannot form a team of {}", size));
  gathering_table& table = all_gatherings();
  const std::lock_guard held(table.lock);
  if (!table.gatherings.emplace(task, std::make_shared<gathering>(gathering{task, size, id})).second)
    refuse(function, "the task already awaits a team");
  ++table.open_gatherings;
}

/// Sends the task to its team if every member has it. A task that was never copied goes as it is.
void close_gathering_if_whole(const std::shared_ptr<gathering>& team) {
  gathering_table& table = all_gatherings();
  {
    const std::lock_guard held(table.lock);
    const auto found = table.gatherings.find(team->task);
    if (found == table.gatherings.end() || found->second != team) return;
    if (team->copies != 0 && team->arrivals < team->size) return;
    table.gatherings.erase(found);
    --table.open_gatherings;
  }
  job& ready = release_from_policy(*team->task, "pop_task");
  const auto size = static_cast<std::size_t>(team->size);
  const worker_set cpus = cpu_workers_of(current());
  // One worker may have popped several copies, and then any others stand in.
  const worker_set members = team->id != -1                           ? set_of(combined_members(team->id))
                             : (team->members & cpus).count() == size ? team->members
                             : (ready.workers & cpus).count() >= size ? ready.workers & cpus
                                                                      : cpus;
  ready.workers = worker_set().set(first_in(members));
  give_team(ready, {members, size, style_of(ready), team->id});
  send_after_policy(ready);
}

}  // namespace

void assign_to_combined(job& ready, int id) {
  const std::span<const int> members = combined_members(id);
  if (members.empty()) return;
  ready.workers = set_of(members.first(1));
  if (ready.task.cl->type != STARPU_SEQ)
    give_team(ready, {set_of(members), members.size(), style_of(ready), id});
}

void note_task_copy(const starpu_task& original, const starpu_task& copy) {
  gathering_table& table = all_gatherings();
  if (table.open_gatherings == 0) return;
  const std::lock_guard held(table.lock);
  const auto found = table.gatherings.find(&original);
  if (found == table.gatherings.end()) return;
  ++found->second->copies;
  table.gatherings[&copy] = found->second;
}

bool join_parallel_task(starpu_task& given, int worker) {
  gathering_table& table = all_gatherings();
  if (table.open_gatherings == 0) return false;
  std::unique_lock held(table.lock);
  const auto found = table.gatherings.find(&given);
  if (found == table.gatherings.end()) return false;
  const std::shared_ptr<gathering> team = found->second;
  ++team->arrivals;
  if (std::cmp_less(worker, current().workers.size())) team->members.set(static_cast<std::size_t>(worker));
  starpu_task* const copy = &given != team->task ? &given : nullptr;
  if (copy != nullptr) table.gatherings.erase(found);
  held.unlock();
  policy_call::afterwards([team, copy] {
    if (copy != nullptr) starpu_task_destroy(copy);
    close_gathering_if_whole(team);
  });
  return true;
}

void restart_gatherings() {
  gathering_table& table = all_gatherings();
  const std::lock_guard held(table.lock);
  table.gatherings.clear();
  table.open_gatherings = 0;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_sched_find_all_worker_combinations() {
  context& owner = context_in_hand();
  for (const int id : combine_by_halves()) {
    const std::lock_guard held(owner.lock);
    if (owner.has_own_policy()) owner.collection.add(&owner.collection, id);
  }
}

int starpu_combined_worker_can_execute_task(unsigned id, starpu_task* task, unsigned implementation) {
  const std::span<const int> members = combined_members(static_cast<int>(id));
  if (members.empty()) return starpu_worker_can_execute_task(id, task, implementation);
  if (task->cl == nullptr || task->cl->type == STARPU_SEQ ||
      std::cmp_greater(members.size(), task->cl->max_parallelism))
    return 0;
  return starpu_worker_can_execute_task(static_cast<unsigned>(members.front()), task, implementation);
}

void starpu_parallel_task_barrier_init(starpu_task* task, int id) {
  int size = 0;
  (void)starpu_combined_worker_get_description(id, &size, nullptr);
  open_gathering(task, size, id);
}

void starpu_parallel_task_barrier_init_n(starpu_task* task, int size) { open_gathering(task, size, -1); }
