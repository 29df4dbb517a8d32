#include "device/batch_finisher.hpp"

#include <system_error>
#include <utility>
#include <vector>

#include "base/diagnostics.hpp"
#include "device/cache_warming.hpp"
#include "machine/binding.hpp"

namespace sidus::detail {
namespace {

/// Fewer are finished before another thread would have woken.
constexpr std::size_t least_handed_tasks = 64;

}  // namespace

void batch_finisher::finish(std::span<node* const> tasks, nanoseconds took) {
  if (tasks.size() < least_handed_tasks || !finds_thread()) return finish_on(with_.me, tasks, took);
  thread_->post([this, kept = std::vector(tasks.begin(), tasks.end()), took] {
    thread_state& mine = with_.room.threads.mine();
    mine.working.store(true, std::memory_order_relaxed);
    finish_on(mine, kept, took);
    mine.working.store(false, std::memory_order_relaxed);
  });
}

bool batch_finisher::finds_thread() try {
  const int idle_cores = options_.lent.count - static_cast<int>(with_.parking_slots.awake());
  if (options_.threading == stream_threading::never || idle_cores < options_.lent.borrowers) return false;
  if (thread_) return true;
  thread_ = std::make_unique<stream_thread>([] {});
  thread_->post([this, engine_worker = current_worker] {
    try {
      become_runtime_thread("sidus-finisher", options_.lent.cpus);
      (void)with_.room.threads.mine();
    } catch (const std::bad_alloc&) {
      out_of_memory();
    }
    current_worker = engine_worker;
  });
  return true;
} catch (const std::system_error&) {
  return false;
}

void batch_finisher::finish_on(thread_state& thread, std::span<node* const> tasks, nanoseconds took) const {
  const nanoseconds share = took != not_timed ? took / std::ssize(tasks) : not_timed;
  // The model hears of the share only once, since one measurement is not many. A task on the slow path may be
  // timed for the meters of its handles, which want every task's.
  bool has_told_model = false;
  for_each_with_warm_successors(tasks, [&](node& task) {
    const bool tells = task.timed && !task.failed && (!std::exchange(has_told_model, true) || task.slow_path);
    with_.flow.executed(thread, task, tells ? share : not_timed);
  });
}

}  // namespace sidus::detail
