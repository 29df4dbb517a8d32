#include "starpu/sched/program_drivers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <memory>

#include "starpu/core/inherited.hpp"
#include "starpu/core/workers.hpp"
#include "starpu/sched/polling.hpp"

namespace sidus::detail::capi {
namespace {

/// A driver looks again this often, since starpu_resume tells nobody.
constexpr std::chrono::milliseconds paused_driver_period{1};

/// One task on its way through a driver. It is under the lock.
struct kernel_relay {
  /// Set by the engine's thread, and cleared once it has been called.
  const std::function<void()>* call = nullptr;
  calling_context context{};
  /// The engine's thread has gone on to other work, so a CPU task has ended.
  bool is_settled = false;
  /// The task has ended, so no call will come if none has.
  bool is_over = false;
};

struct driver_table {
  /// Set before any task exists.
  worker_set workers;

  std::mutex lock;
  std::condition_variable changed;
  std::deque<job*> waiting;
  /// Changes whenever a driver may have something new to do.
  unsigned news = 0;
  bool is_ending = false;
  /// The threads inside starpu_driver_run.
  int loops = 0;
};

driver_table& all_drivers() { return process_state<driver_table>(); }

bool is_driver_of(const starpu_driver& driver, const worker_entry& entry) {
  if (driver.type != entry.type) return false;
  if (driver.type == STARPU_CPU_WORKER) return std::cmp_equal(driver.id.cpu_id, entry.devid);
  if (driver.type == STARPU_CUDA_WORKER) return std::cmp_equal(driver.id.cuda_id, entry.devid);
#ifdef STARPU_USE_OPENCL
  cl_device_id device = nullptr;
  starpu_opencl_get_device(entry.devid, &device);
  return device == driver.id.opencl_id;
#else
  return false;
#endif
}

/// A CUDA device may have several.
worker_set workers_of_driver(const starpu_driver* driver) {
  worker_set found;
  for (std::size_t id = 0; driver != nullptr && running != nullptr && id != running->workers.size(); ++id)
    found[id] = is_driver_of(*driver, running->workers[id]);
  return found;
}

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

void start_program_drivers(session& now) {
  driver_table& table = all_drivers();
  const std::lock_guard held(table.lock);
  table.is_ending = false;
  table.workers.reset();
  if (now.conf.not_launched_drivers == nullptr && now.conf.n_not_launched_drivers != 0)
    refuse("starpu_init", "n_not_launched_drivers is set, but not_launched_drivers is NULL");
  for (const starpu_driver& each : std::span(now.conf.not_launched_drivers, now.conf.n_not_launched_drivers))
    table.workers |= workers_of_driver(&each);
}

void stop_program_drivers() {
  if (!has_program_drivers()) return;
  starpu_drivers_request_termination();
  driver_table& table = all_drivers();
  std::unique_lock held(table.lock);
  table.changed.wait(held, [&] { return table.loops == 0; });
  current_worker.reset();
}

bool has_program_drivers() { return all_drivers().workers.any(); }

bool is_driven_by_program(int worker) { return all_drivers().workers[static_cast<std::size_t>(worker)]; }

bool wake_program_driver(int worker) {
  driver_table& table = all_drivers();
  if (!is_driven_by_program(worker)) return false;
  const std::lock_guard held(table.lock);
  ++table.news;
  table.changed.notify_all();
  return true;
}

void send_to_workers(job& ready) {
  driver_table& table = all_drivers();
  if (const worker_set launched = ready.workers & ~table.workers; launched.any()) {
    ready.workers = launched;
    return dispatch(ready);
  }
  note_kept();
  const std::lock_guard held(table.lock);
  table.waiting.push_back(&ready);
  ++table.news;
  table.changed.notify_all();
}

std::string describe_undriven_tasks() {
  driver_table& table = all_drivers();
  const std::lock_guard held(table.lock);
  if (table.workers.none() || table.loops != 0) return {};
  return fmt::format("\n  worker {} is among the not_launched_drivers, and no thread is in starpu_driver_run",
                     first_in(table.waiting.empty() ? table.workers : table.waiting.front()->workers));
}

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
