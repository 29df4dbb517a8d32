// What a program's thread does when it drives a worker. program_drivers.hpp has the overview.

#include <algorithm>
#include <memory>

#include "starpu/sched/polling.hpp"
#include "starpu/sched/program_drivers.hpp"

namespace sidus::detail::capi {
namespace {

/// A driver looks again this often, since starpu_resume tells nobody.
constexpr std::chrono::milliseconds paused_driver_period{1};

/// One task on its way through a driver. It is under the table's lock.
struct kernel_relay {
  /// Set by the engine's thread, and cleared once it has been called.
  const std::function<void()>* call = nullptr;
  calling_context context{};
  /// The engine's thread has gone on to other work, so a CPU task has ended.
  bool is_settled = false;
  /// The task has ended, so no call will come if none has.
  bool is_over = false;
};

worker_set driven_workers(const starpu_driver* driver) {
  return workers_of_driver(driver) & all_drivers().workers;
}

/// Makes the program's thread a worker, for a scope.
class acting_as_worker {
 public:
  explicit acting_as_worker(const worker_entry& entry)
      : worker_before_(std::exchange(current_worker, entry.engine_worker)), on_stream_(entry.line) {}
  ~acting_as_worker() { current_worker = worker_before_; }
  acting_as_worker(const acting_as_worker&) = delete;
  acting_as_worker& operator=(const acting_as_worker&) = delete;

 private:
  std::optional<worker> worker_before_;
  on_stream on_stream_;
  scoped_flag no_waits_{this_thread.inside_runtime};
};

job* take_waiting_task(const worker_set& workers) {
  driver_table& table = all_drivers();
  const std::lock_guard held(table.lock);
  const auto found =
      std::ranges::find_if(table.waiting, [&](const job* each) { return (each->workers & workers).any(); });
  if (found == table.waiting.end()) return nullptr;
  job* taken = *found;
  table.waiting.erase(found);
  return taken;
}

/// On the engine's thread.
void hand_to_driver(kernel_relay& relay, const std::function<void()>& call) {
  driver_table& table = all_drivers();
  std::unique_lock held(table.lock);
  relay.context = calling;
  relay.call = &call;
  table.changed.notify_all();
  table.changed.wait(held, [&] { return relay.call == nullptr; });
}

/// Tells the driver when the task lets go of it, which a skipped task does without calling its kernel.
struct relay_end {
  explicit relay_end(std::shared_ptr<kernel_relay> shared) : relay(std::move(shared)) {}
  ~relay_end() {
    driver_table& table = all_drivers();
    const std::lock_guard held(table.lock);
    relay->is_over = true;
    table.changed.notify_all();
  }
  relay_end(const relay_end&) = delete;
  relay_end& operator=(const relay_end&) = delete;

  std::shared_ptr<kernel_relay> relay;
};

void run_on_this_thread(job& ready, int id) {
  driver_table& table = all_drivers();
  const worker_entry& entry = worker_at(id);
  const auto shared = std::make_shared<kernel_relay>();
  kernel_relay& relay = *shared;
  ready.workers = worker_set().set(static_cast<std::size_t>(id));
  ready.around_kernel = [end = std::make_shared<relay_end>(shared),
                         inner = std::move(ready.around_kernel)](const std::function<void()>& run) {
    hand_to_driver(*end->relay, [&] { inner ? inner(run) : run(); });
  };
  dispatch(ready);

  std::unique_lock held(table.lock);
  table.changed.wait(held, [&] { return relay.call != nullptr || relay.is_over; });
  if (relay.call == nullptr) return;
  held.unlock();
  {
    const acting_as_worker acting(entry);
    const calling_context before = std::exchange(calling, relay.context);
    guarded([&] { entry.device != nullptr ? entry.device->while_current(*relay.call) : (*relay.call)(); },
            "starpu_driver_run_once");
    calling = before;
  }
  run_on_worker(id, [&] {
    const std::lock_guard settling(table.lock);
    relay.is_settled = true;
    table.changed.notify_all();
  });
  held.lock();
  relay.call = nullptr;
  table.changed.notify_all();
  table.changed.wait(held, [&] { return relay.is_settled; });
}

/// Returns whether there was a task.
bool drive_once(const worker_set& workers) {
  if (current().runtime->room().is_paused()) return false;
  job* ready = take_waiting_task(workers);
  for (const int id : ready == nullptr ? ids_in(workers) : std::vector<int>()) {
    const acting_as_worker acting(worker_at(id));
    poll_policies(id);
    ready = take_waiting_task(workers);
    if (ready != nullptr) break;
  }
  if (ready == nullptr) return false;
  note_released();
  run_on_this_thread(*ready, static_cast<int>(first_in(ready->workers & workers)));
  return true;
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_driver_init(starpu_driver* driver) {
  const worker_set workers = driven_workers(driver);
  if (workers.none()) return -EINVAL;
  const worker_entry& entry = worker_at(static_cast<int>(first_in(workers)));
  if (entry.type == STARPU_CUDA_WORKER) guarded([&] { entry.device->start(); });
  sidus::detail::current_worker = entry.engine_worker;
  return 0;
}

int starpu_driver_run_once(starpu_driver* driver) {
  const worker_set workers = driven_workers(driver);
  if (workers.none()) return -EINVAL;
  require_may_block();
  (void)drive_once(workers);
  return 0;
}

int starpu_driver_deinit(starpu_driver* driver) {
  if (driven_workers(driver).none()) return -EINVAL;
  sidus::detail::current_worker.reset();
  return 0;
}

int starpu_driver_run(starpu_driver* driver) {
  require_may_block();
  driver_table& table = all_drivers();
  std::unique_lock held(table.lock);
  const worker_set workers = driven_workers(driver);
  if (workers.none()) return -EINVAL;
  ++table.loops;
  held.unlock();
  (void)starpu_driver_init(driver);
  for (held.lock();;) {
    const unsigned seen = table.news;
    const bool is_ending = table.is_ending;
    held.unlock();
    const bool was_paused = current().runtime->room().is_paused();
    const bool has_run = !was_paused && drive_once(workers);
    const bool is_paused = was_paused || current().runtime->room().is_paused();
    held.lock();
    if (has_run) continue;
    if (is_ending) break;
    if (is_paused) {
      table.changed.wait_for(held, paused_driver_period);
    } else {
      table.changed.wait(held, [&] { return table.news != seen; });
    }
  }
  sidus::detail::current_worker.reset();
  --table.loops;
  table.changed.notify_all();
  return 0;
}

void starpu_drivers_request_termination() {
  driver_table& table = all_drivers();
  const std::lock_guard held(table.lock);
  table.is_ending = true;
  ++table.news;
  table.changed.notify_all();
}
