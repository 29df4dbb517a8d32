#include "starpu/core/combined_workers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>

#include "starpu/core/inherited.hpp"
#include "starpu/core/workers.hpp"

namespace sidus::detail::capi {
namespace {

struct combined_worker {
  std::vector<int> members;
  starpu_perfmodel_device device;
  starpu_perfmodel_arch architecture;
};

struct combined_table {
  std::mutex lock;
  /// They never move or change, so their lists may be read without the lock.
  std::deque<combined_worker> workers;
  std::map<std::vector<int>, int> ids;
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

}  // namespace

void start_combined_workers(session& /*now*/) {
  combined_table& table = all_combined();
  const std::lock_guard held(table.lock);
  table.workers.clear();
  table.ids.clear();
}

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

int starpu_combined_worker_get_description(int id, int* size, int** workers) {
  combined_worker* found = find_combined(id);
  if (found == nullptr) refuse(__func__, fmt::format("there is no combined worker {}", id));
  if (size != nullptr) *size = static_cast<int>(found->members.size());
  if (workers != nullptr) *workers = found->members.data();
  return 0;
}
