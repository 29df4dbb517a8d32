#include "exec/program_waits.hpp"

#include "exec/subtasks.hpp"
#include "graph/ordering.hpp"

namespace sidus::detail {

void program_waits::require_may_wait_for(task_ref awaited, std::source_location where) const {
  running_task* const body = with_.bodies.current_body();
  if (body == nullptr || !with_.nested.prepare_wait(*body, awaited, where)) require_may_wait(where);
}

void program_waits::require_may_wait_for(std::span<const use> awaited, std::source_location where) const {
  running_task* const body = with_.bodies.current_body();
  const auto is_its_own = [&](const use& each) {
    return each.target != nullptr && subtasks::has_made(*body, *each.target);
  };
  if (body == nullptr || !std::ranges::all_of(awaited, is_its_own)) return require_may_wait(where);
  with_.nested.run_pending(*body, where);
}

bool program_waits::may_wait_for(data& target) const {
  if (may_wait()) return true;
  running_task* const body = with_.bodies.current_body();
  return body != nullptr && with_.nested.prepare_end(*body, target);
}

void program_waits::for_task(task_ref awaited, wait_style style) {
  watch(awaited);
  const watched_wait watched(with_.stalls, {}, {}, awaited);
  until([&] { return is_done(awaited); }, style,
        door::make<task>(with_.room.threads.serial(), awaited.block, awaited.generation));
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
