// Waiting for a task, or for everything.

#include "runtime/engine.hpp"

namespace sidus::detail {

void engine::wait_for(task_ref awaited, wait_style style) {
  watch(awaited);
  const watched_wait watched(stalls_, {}, {}, awaited);
  wait_until([&] { return is_done(awaited); }, style);
}

void engine::wait_for_all() {
  // Without CPU workers, nobody else is idle enough to poll.
  wait_until([&] { return threads_.all_finished(); },
             workers_[0] == 0 && progress_.wanted() ? wait_style::polling : wait_style::until_all_finished);
  threads_.mine().ready.shrink();
}

void engine::wait_for_tasks() {
  room_.waiting_for_tasks.fetch_add(1);
  wait_until([&] { return threads_.tasks_left() == 0; },
             workers_[0] == 0 && progress_.wanted() ? wait_style::polling : wait_style::until_all_finished);
  room_.waiting_for_tasks.fetch_sub(1);
  threads_.mine().ready.shrink();
}

void engine::wait_for_all_but(std::uint64_t tasks) {
  if (tasks == 0) return wait_for_tasks();
  wait_until([&] { return threads_.tasks_left() <= tasks; }, wait_style::polling);
}

void engine::poll_once() {
  if (progress_.poll()) room_.notice_idle(threads_.mine());
}

void engine::report_stall(stall_report& report) {
  if (room_.is_paused()) report.note("the runtime is paused, so no task starts until it is resumed");
  held_accesses_.report_stall(report);
  admission_.explain(report);
  for (const auto& device : devices_) {
    if (auto found = device->shortage()) report.cause(found->task, std::move(found->text));
  }
}

void engine::rethrow_failure(task_ref done) {
  if (const failure_ptr why = failures_.failure_of(done)) throw why->report();
}

}  // namespace sidus::detail
