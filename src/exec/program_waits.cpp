#include "exec/program_waits.hpp"

#include "graph/ordering.hpp"

namespace sidus::detail {

void program_waits::for_task(task_ref awaited, wait_style style) {
  watch(awaited);
  const watched_wait watched(with_.stalls, {}, {}, awaited);
  until([&] { return is_done(awaited); }, style);
}

void program_waits::for_all() {
  thread_registry& threads = with_.room.threads;
  until([&] { return threads.all_finished(); }, style_for_all());
  threads.mine().ready.shrink();
}

void program_waits::for_tasks(std::uint64_t left) {
  thread_registry& threads = with_.room.threads;
  if (left != 0) return until([&] { return threads.tasks_left() <= left; }, wait_style::polling);
  with_.room.waiting_for_tasks.fetch_add(1);
  until([&] { return threads.tasks_left() == 0; }, style_for_all());
  with_.room.waiting_for_tasks.fetch_sub(1);
  threads.mine().ready.shrink();
}

void program_waits::poll_once() {
  if (with_.polled.poll()) with_.room.notice_idle(with_.room.threads.mine());
}

}  // namespace sidus::detail
