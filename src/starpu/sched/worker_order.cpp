#include "starpu/sched/worker_order.hpp"

#include <fmt/core.h>

#include <map>
#include <mutex>

#include "starpu/core/inherited.hpp"
#include "starpu/sched/program_drivers.hpp"

namespace sidus::detail::capi {
namespace {

struct worker_turns {
  unsigned next = 1;
  /// Whether the task of that number has been dispatched.
  bool is_taken = false;
  std::map<unsigned, job*> early;
};

struct turn_table {
  std::mutex lock;
  std::map<unsigned, worker_turns> of_worker;
};

turn_table& all_turns() { return process_state<turn_table>(); }

}  // namespace

void restart_worker_orders() {
  const std::lock_guard held(all_turns().lock);
  all_turns().of_worker.clear();
}

bool keep_for_turn(job& ready) {
  const unsigned order = ready.task.workerorder;
  const std::lock_guard held(all_turns().lock);
  worker_turns& turns = all_turns().of_worker[ready.task.workerid];
  if (order == turns.next && !std::exchange(turns.is_taken, true)) return false;
  if (order <= turns.next || !turns.early.emplace(order, &ready).second) {
    refuse("starpu_task_submit", fmt::format("worker {} has already had a task with the workerorder {}",
                                             ready.task.workerid, order));
  }
  note_kept();
  return true;
}

void end_turn(int worker) {
  std::unique_lock held(all_turns().lock);
  worker_turns& turns = all_turns().of_worker[static_cast<unsigned>(worker)];
  const auto next = turns.early.extract(++turns.next);
  turns.is_taken = !next.empty();
  held.unlock();
  if (next.empty()) return;
  note_released();
  send_to_workers(*next.mapped());
}

void for_each_early_task(const std::function<void(job&)>& visit) {
  const std::lock_guard held(all_turns().lock);
  for (const auto& [worker, turns] : all_turns().of_worker) {
    for (const auto& [order, early] : turns.early) visit(*early);
  }
}

std::string describe_ordered_tasks() {
  std::string text;
  const std::lock_guard held(all_turns().lock);
  for (const auto& [worker, turns] : all_turns().of_worker) {
    if (turns.early.empty() || turns.is_taken) continue;
    text += fmt::format("\n  worker {} has {} that wait for its task with the workerorder {}", worker,
                        turns.early.size(), turns.next);
  }
  return text;
}

}  // namespace sidus::detail::capi
