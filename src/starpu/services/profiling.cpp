// The times of tasks, and what each worker has done. While profiling is on, every task has a job.

#include "starpu/services/profiling.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "starpu/job.hpp"

namespace sidus::detail::capi {
namespace {

constexpr int profiling_steward_rank = 10;

struct alignas(cache_line) worker_account {
  /// What has been counted since the last restart, which this is too.
  starpu_profiling_worker_info take() {
    const std::lock_guard held(lock);
    const nanoseconds now = profiling_clock();
    starpu_profiling_worker_info taken{};
    taken.start_time = as_timespec(since);
    taken.total_time = as_timespec(now - since);
    taken.executing_time = as_timespec(executing);
    taken.sleeping_time = as_timespec(now - since - executing);
    taken.executed_tasks = std::exchange(tasks, 0);
    taken.flops = std::exchange(flops, 0);
    since = counted_until = now;
    executing = {};
    return taken;
  }

  /// A device's kernels may be issued before the last has ended, and no time counts twice.
  void count(nanoseconds start, nanoseconds end, double task_flops) {
    const std::lock_guard held(lock);
    executing += std::max(end - std::max(start, counted_until), nanoseconds{});
    counted_until = std::max(counted_until, end);
    ++tasks;
    flops += task_flops;
  }

  spin_lock lock;
  nanoseconds since{};
  nanoseconds counted_until{};
  nanoseconds executing{};
  int tasks = 0;
  double flops = 0;
};

class profiler final : public steward {
 public:
  void submitted(job& fresh) override {
    if (!enabled.load()) return;
    starpu_profiling_task_info*& info = fresh.task.profiling_info;
    if (info == nullptr) info = static_cast<starpu_profiling_task_info*>(std::calloc(1, sizeof *info));
    if (info == nullptr) refuse("starpu_task_submit", "there is no memory for the task's profiling_info");
    info->submit_time = stamp();
    info->workerid = -1;
  }

  bool keeps(job& ready) override {
    if (auto* info = ready.task.profiling_info) info->push_start_time = info->push_end_time = stamp();
    return false;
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
      accounts[static_cast<std::size_t>(over.ran_on)].count(as_duration(info->start_time),
                                                            as_duration(info->end_time), over.task.flops);
    }
  }

  /// A task that is submitted again may end again during its callback.
  spin_lock callback_lock_;
};

profiler& the_profiler() {
  static profiler& only = *new profiler;
  return only;
}

void start_profiling(session& /*now*/) {
  add_steward(the_profiler(), profiling_steward_rank);
  starpu_profiling_init();
  if (is_switched_on("STARPU_PROFILING") || is_switched_on("STARPU_WORKER_STATS"))
    starpu_profiling_status_set(STARPU_PROFILING_ENABLE);
}

void stop_profiling(session& /*now*/) {
  starpu_profiling_bus_helper_display_summary();
  starpu_profiling_worker_helper_display_summary();
  starpu_profiling_status_set(STARPU_PROFILING_DISABLE);
}

const part profiling_part{start_profiling, stop_profiling};

}  // namespace

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_profiling_init() {
  for (std::size_t id = 0; id != current().workers.size(); ++id) (void)the_profiler().accounts[id].take();
  restart_buses();
}

int starpu_profiling_status_set(int status) {
  session& now = current();
  const bool wanted = status != STARPU_PROFILING_DISABLE;
  if (wanted) starpu_profiling_init();
  const bool before = the_profiler().enabled.exchange(wanted);
  if (before != wanted) now.watchers += wanted ? 1 : -1;
  return before ? STARPU_PROFILING_ENABLE : STARPU_PROFILING_DISABLE;
}

int starpu_profiling_status_get() {
  return the_profiler().enabled ? STARPU_PROFILING_ENABLE : STARPU_PROFILING_DISABLE;
}

int starpu_profiling_worker_get_info(int worker, starpu_profiling_worker_info* info) {
  (void)worker_at(worker);
  const starpu_profiling_worker_info taken = the_profiler().accounts[static_cast<std::size_t>(worker)].take();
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
