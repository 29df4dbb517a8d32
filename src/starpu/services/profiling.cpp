// The times of tasks, and what each worker has done. While profiling is on, every task has a job.

#include "starpu/services/profiling.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "starpu/services/subsystems.hpp"
#include "starpu/tasks/codelets.hpp"
#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {
namespace {

struct alignas(cache_line) worker_account {
  /// What has been counted since the last restart, which this is too.
  starpu_profiling_worker_info take(int worker) {
    const std::uint64_t runs = total_runs_on(worker);
    const std::lock_guard held(lock);
    const nanoseconds now = profiling_clock();
    starpu_profiling_worker_info taken{};
    taken.start_time = as_timespec(since);
    taken.total_time = as_timespec(now - since);
    taken.executing_time = as_timespec(executing);
    taken.sleeping_time = as_timespec(now - since - executing);
    // Tasks are counted even while profiling is off.
    taken.executed_tasks = static_cast<int>(std::max(runs, runs_before) - runs_before);
    runs_before = std::max(runs, runs_before);
    taken.flops = std::exchange(flops, 0);
    since = counted_until = now;
    executing = {};
    return taken;
  }

  /// A device's kernels may be issued before the last has ended, and no time counts twice. Returns from when
  /// this one counts.
  nanoseconds count(nanoseconds start, nanoseconds end, double task_flops) {
    const std::lock_guard held(lock);
    const nanoseconds counted_from = std::min(std::max(counted_until, start), end);
    executing += end - counted_from;
    counted_until = std::max(counted_until, end);
    flops += task_flops;
    return counted_from;
  }

  spin_lock lock;
  nanoseconds since{};
  nanoseconds counted_until{};
  nanoseconds executing{};
  std::uint64_t runs_before = 0;
  double flops = 0;
};

class profiler final : public task_observer {
 public:
  void submitted(job& fresh) override {
    if (!enabled.load()) return;
    starpu_profiling_task_info*& info = fresh.task.profiling_info;
    if (info == nullptr) info = static_cast<starpu_profiling_task_info*>(std::calloc(1, sizeof *info));
    if (info == nullptr) refuse("starpu_task_submit", "there is no memory for the task's profiling_info");
    info->submit_time = stamp();
    info->workerid = -1;
  }

  void became_ready(job& ready) override {
    if (auto* info = ready.task.profiling_info) info->push_start_time = info->push_end_time = stamp();
  }

  void before_kernel(job& running) override {
    starpu_profiling_task_info* info = running.task.profiling_info;
    if (info == nullptr) return;
    info->workerid = running.ran_on;
    info->start_time = info->pop_start_time = info->pop_end_time = stamp();
    info->acquire_data_start_time = info->acquire_data_end_time = info->start_time;
  }

  void after_kernel(job& running) override {
    if (!is_on_device(running)) end_work(running);
  }

  void executed(job& over) override {
    if (over.ran_on < 0 || is_on_device(over)) end_work(over);
    if (auto* info = over.task.profiling_info) {
      const std::lock_guard held(callback_lock_);
      info->callback_start_time = info->callback_end_time = stamp();
    }
  }

  void finished(starpu_task& task, unsigned /*context*/) override {
    if (!enabled.load() || task.profiling_info == nullptr) return;
    const std::lock_guard held(callback_lock_);
    task.profiling_info->callback_end_time = stamp();
  }

  std::atomic<bool> enabled{false};
  /// What the program set last. Unlike the environment's wish, it holds for the next starpu_init too.
  std::atomic<bool> is_wanted{false};
  std::array<worker_account, STARPU_NMAXWORKERS> accounts;

 private:
  static timespec stamp() { return as_timespec(profiling_clock()); }
  static bool is_on_device(const job& ran) { return worker_at(ran.ran_on).device != nullptr; }

  void end_work(job& over) {
    starpu_profiling_task_info* info = over.task.profiling_info;
    if (info == nullptr) return;
    info->end_time = info->release_data_start_time = info->release_data_end_time = stamp();
    if (over.ran_on < 0) {
      info->start_time = info->end_time;
    } else if (enabled.load()) {
      const nanoseconds began = accounts[static_cast<std::size_t>(over.ran_on)].count(
          as_duration(info->start_time), as_duration(info->end_time), over.task.flops);
      // A kernel that was issued ahead has waited in its stream for the one before it.
      if (over.is_ahead) info->start_time = as_timespec(began);
    }
  }

  /// A task that is submitted again may end again during its callback.
  spin_lock callback_lock_;
};

profiler& the_profiler() {
  static profiler& only = *new profiler;
  return only;
}

void restart_accounts() {
  for (std::size_t id = 0; id != running->workers.size(); ++id)
    (void)the_profiler().accounts[id].take(static_cast<int>(id));
  restart_buses();
}

/// Returns whether it was enabled.
bool enable_profiling(bool enables) {
  const bool before = the_profiler().enabled.exchange(enables);
  if (before != enables) running->reasons_to_observe += enables ? 1 : -1;
  return before;
}

}  // namespace

void start_profiling(session& now) {
  now.observers.push_back(&the_profiler());
  the_profiler().enabled = false;  // A forked child may have inherited it.
  starpu_profiling_init();
  if (the_profiler().is_wanted || is_switched_on("STARPU_WORKER_STATS")) enable_profiling(true);
}

void stop_profiling(session& /*now*/) {
  starpu_profiling_bus_helper_display_summary();
  starpu_profiling_worker_helper_display_summary();
  enable_profiling(false);
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_profiling_init() {
  if (running == nullptr) return;
  restart_accounts();
  if (is_switched_on("STARPU_PROFILING")) enable_profiling(true);
}

int starpu_profiling_status_set(int status) {
  const bool wanted = status != STARPU_PROFILING_DISABLE;
  bool before = the_profiler().is_wanted.exchange(wanted);
  if (running != nullptr) {
    if (wanted) restart_accounts();
    before = enable_profiling(wanted);
  }
  return before ? STARPU_PROFILING_ENABLE : STARPU_PROFILING_DISABLE;
}

int starpu_profiling_status_get() {
  const bool is_on = running != nullptr ? the_profiler().enabled : the_profiler().is_wanted;
  return is_on ? STARPU_PROFILING_ENABLE : STARPU_PROFILING_DISABLE;
}

int starpu_profiling_worker_get_info(int worker, starpu_profiling_worker_info* info) {
  (void)worker_at(worker);
  const starpu_profiling_worker_info taken =
      the_profiler().accounts[static_cast<std::size_t>(worker)].take(worker);
  if (info != nullptr) *info = taken;
  return 0;
}

void starpu_profiling_worker_helper_display_summary() {
  if (running == nullptr || !is_switched_on("STARPU_WORKER_STATS")) return;
  for (int id = 0; const worker_entry& each : running->workers) {
    starpu_profiling_worker_info info;
    starpu_profiling_worker_get_info(id++, &info);
    fmt::print(stderr, "{}: {} tasks, in kernels for {:.2f} of {:.2f} ms\n", each.name, info.executed_tasks,
               starpu_timing_timespec_to_us(&info.executing_time) / 1000,
               starpu_timing_timespec_to_us(&info.total_time) / 1000);
  }
}
