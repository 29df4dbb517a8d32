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
}

void engine::wait_for_tasks() {
  room_.waiting_for_tasks.fetch_add(1);
  wait_until([&] { return threads_.tasks_left() == 0; },
             workers_[0] == 0 && progress_.wanted() ? wait_style::polling : wait_style::until_all_finished);
  room_.waiting_for_tasks.fetch_sub(1);
}

void engine::wait_for_all_but(std::uint64_t tasks) {
  if (tasks == 0) return wait_for_tasks();
  wait_until([&] { return threads_.tasks_left() <= tasks; }, wait_style::polling);
}

void engine::wait_for_room(const label& next) {
  // Counting reads a line of every worker's, so a thread submits several tasks on one count.
  constexpr std::uint64_t most_on_one_count = 64;
  thread_state& me = threads_.mine();
  if (me.allowance != 0) {
    --me.allowance;
    return;
  }
  const int least = limit_.least.load(std::memory_order_relaxed);
  const int most = limit_.most.load(std::memory_order_relaxed);
  // The tasks may be waiting for a host access that this thread is to release.
  if (least < 0 || most < 0 || this_thread.inside_runtime || has_host_accesses()) return;
  const std::uint64_t left = threads_.tasks_left();
  if (std::cmp_less_equal(left, most)) {
    me.allowance = std::min(static_cast<std::uint64_t>(most) - left, most_on_one_count);
    return;
  }
  const watched_wait watched(stalls_, "a submission, at the limit on submitted tasks", next.where);
  wait_for_all_but(static_cast<std::uint64_t>(least));
}

void engine::poll_once() {
  if (progress_.poll()) room_.notice_idle(threads_.mine());
}

void engine::testify(stall_report& report) {
  if (room_.is_paused()) report.note("the runtime is paused, so no task starts until it is resumed");
  held_accesses_.testify(report);
  for (const auto& device : devices_) {
    if (auto found = device->shortage()) report.cause(found->task, std::move(found->text));
  }
}

void engine::rethrow_failure(task_ref done) {
  if (const failure_ptr why = failures_.failure_of(done)) throw why->report();
}

}  // namespace sidus::detail
