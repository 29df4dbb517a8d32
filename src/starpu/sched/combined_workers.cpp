#include "starpu/sched/combined_workers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>

#include "starpu/core/inherited.hpp"
#include "starpu/sched/parallel_team.hpp"
#include "starpu/sched/polling.hpp"

namespace sidus::detail::capi {
namespace {

struct combined_worker {
  std::vector<int> members;
  starpu_perfmodel_device device;
  starpu_perfmodel_arch architecture;
};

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

struct combined_table {
  std::mutex lock;
  /// They never move or change, so their lists may be read without the lock.
  std::deque<combined_worker> workers;
  std::map<std::vector<int>, int> ids;
  /// By the task, and by each copy that has not been handed out.
  std::map<const starpu_task*, std::shared_ptr<gathering>> gatherings;
  std::atomic<int> open_gatherings{0};
};

combined_table& all_combined() { return process_state<combined_table>(); }

/// Under the lock. The members are in ascending order.
int add_combined(std::vector<int> members) {
  combined_table& table = all_combined();
  if (table.workers.size() == STARPU_NMAX_COMBINEDWORKERS) return -1;
  const auto id = static_cast<int>(current().workers.size() + table.workers.size());
  table.ids.emplace(members, id);
  combined_worker& added = table.workers.emplace_back();
  added.device = {STARPU_CPU_WORKER, 0, static_cast<int>(members.size())};
  added.architecture = {1, &added.device};
  added.members = std::move(members);
  return id;
}

combined_worker* find_combined(int id) {
  const auto first = static_cast<int>(starpu_worker_get_count());
  if (id < first) return nullptr;
  combined_table& table = all_combined();
  const std::lock_guard held(table.lock);
  const auto index = static_cast<std::size_t>(id - first);
  return index < table.workers.size() ? &table.workers[index] : nullptr;
}

void combine_halves_of(std::span<const int> workers, std::vector<int>& made) {
  if (workers.size() < 2) return;
  if (const int id = combined_id_of({workers.begin(), workers.end()}); id != -1) made.push_back(id);
  combine_halves_of(workers.first(workers.size() / 2), made);
  combine_halves_of(workers.subspan(workers.size() / 2), made);
}

worker_set set_of(std::span<const int> workers) {
  worker_set all;
  for (const int each : workers) all.set(static_cast<std::size_t>(each));
  return all;
}

team_style style_of(const job& ready) {
  return ready.task.cl->type == STARPU_SPMD ? team_style::all_call : team_style::leader_calls;
}

void open_gathering(starpu_task* task, int size, int id, const char* function = __builtin_FUNCTION()) {
  if (task == nullptr || task->cl == nullptr || task->cl->type == STARPU_SEQ)
    refuse(function, "the task's codelet is neither STARPU_SPMD nor STARPU_FORKJOIN");
  if (size < 1 || std::cmp_greater(size, cpu_workers_of(current(function)).count()))
    refuse(function, fmt::format("the CPU workers cannot form a team of {}", size));
  combined_table& table = all_combined();
  const std::lock_guard held(table.lock);
  if (!table.gatherings.emplace(task, std::make_shared<gathering>(gathering{task, size, id})).second)
    refuse(function, "the task already awaits a team");
  ++table.open_gatherings;
}

/// Sends the task to its team if every member has it. A task that was never copied goes as it is.
void close_gathering_if_whole(const std::shared_ptr<gathering>& team) {
  combined_table& table = all_combined();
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
  policy_call::dispatch_afterwards(ready);
}

}  // namespace

std::span<const int> combined_members(int id) {
  const combined_worker* found = find_combined(id);
  return found != nullptr ? found->members : std::span<const int>();
}

int combined_id_of(std::vector<int> members) {
  std::ranges::sort(members);
  combined_table& table = all_combined();
  const std::lock_guard held(table.lock);
  const auto found = table.ids.find(members);
  return found != table.ids.end() ? found->second : add_combined(std::move(members));
}

std::vector<int> combine_by_halves() {
  std::vector<int> made;
  combine_halves_of(ids_in(cpu_workers_of(current())), made);
  return made;
}

starpu_perfmodel_arch* combined_architecture(int id) {
  combined_worker* found = find_combined(id);
  return found != nullptr ? &found->architecture : nullptr;
}

worker_set workers_named_by(starpu_task& task) {
  const std::span<const int> members = combined_members(static_cast<int>(task.workerid));
  if (members.empty()) {
    (void)worker_at(static_cast<int>(task.workerid), "starpu_task_submit");
    return worker_set().set(task.workerid);
  }
  const bool fits =
      task.cl->type != STARPU_SEQ && std::cmp_less_equal(members.size(), task.cl->max_parallelism);
  return fits ? set_of(members.first(1)) : worker_set();
}

void assign_to_combined(job& ready, int id) {
  const std::span<const int> members = combined_members(id);
  if (members.empty()) return;
  ready.workers = set_of(members.first(1));
  if (ready.task.cl->type != STARPU_SEQ)
    give_team(ready, {set_of(members), members.size(), style_of(ready), id});
}

void note_task_copy(const starpu_task& original, const starpu_task& copy) {
  combined_table& table = all_combined();
  if (table.open_gatherings == 0) return;
  const std::lock_guard held(table.lock);
  const auto found = table.gatherings.find(&original);
  if (found == table.gatherings.end()) return;
  ++found->second->copies;
  table.gatherings[&copy] = found->second;
}

bool join_parallel_task(starpu_task& given, int worker) {
  combined_table& table = all_combined();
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

void restart_combined_workers() {
  combined_table& table = all_combined();
  const std::lock_guard held(table.lock);
  table.workers.clear();
  table.ids.clear();
  table.gatherings.clear();
  table.open_gatherings = 0;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

unsigned starpu_combined_worker_get_count() {
  const std::lock_guard held(all_combined().lock);
  return static_cast<unsigned>(all_combined().workers.size());
}

unsigned starpu_worker_is_combined_worker(int id) {
  return id >= static_cast<int>(starpu_worker_get_count()) ? 1 : 0;
}

int starpu_combined_worker_assign_workerid(int count, int workers[]) {
  const worker_set cpus = cpu_workers_of(current());
  if (count < 1 || workers == nullptr) return -EINVAL;
  std::vector<int> members(workers, workers + count);
  std::ranges::sort(members);
  if (members.front() < 0 || members.back() >= STARPU_NMAXWORKERS ||
      (set_of(members) & cpus).count() != members.size())
    return -EINVAL;
  const std::lock_guard held(all_combined().lock);
  const int id = add_combined(std::move(members));
  return id != -1 ? id : -EINVAL;
}

void starpu_sched_find_all_worker_combinations() {
  context& owner = context_in_hand();
  for (const int id : combine_by_halves()) {
    const std::lock_guard held(owner.lock);
    if (owner.has_own_policy()) owner.collection.add(&owner.collection, id);
  }
}

int starpu_combined_worker_get_description(int id, int* size, int** workers) {
  combined_worker* found = find_combined(id);
  if (found == nullptr) refuse(__func__, fmt::format("there is no combined worker {}", id));
  if (size != nullptr) *size = static_cast<int>(found->members.size());
  if (workers != nullptr) *workers = found->members.data();
  return 0;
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
