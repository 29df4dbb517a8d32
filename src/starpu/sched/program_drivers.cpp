#include "starpu/sched/program_drivers.hpp"

#include <fmt/core.h>

#include "starpu/core/inherited.hpp"
#include "starpu/core/workers.hpp"

namespace sidus::detail::capi {
namespace {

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

}  // namespace

driver_table& all_drivers() { return process_state<driver_table>(); }

worker_set workers_of_driver(const starpu_driver* driver) {
  worker_set found;
  for (std::size_t id = 0; driver != nullptr && running != nullptr && id != running->workers.size(); ++id)
    found[id] = is_driver_of(*driver, running->workers[id]);
  return found;
}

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

void send_after_policy(job& ready) {
  policy_call::afterwards([&ready] { send_to_workers(ready); });
}

std::string describe_undriven_tasks() {
  driver_table& table = all_drivers();
  const std::lock_guard held(table.lock);
  if (table.workers.none() || table.loops != 0) return {};
  return fmt::format("\n  worker {} is among the not_launched_drivers, and no thread is in starpu_driver_run",
                     first_in(table.waiting.empty() ? table.workers : table.waiting.front()->workers));
}

}  // namespace sidus::detail::capi
