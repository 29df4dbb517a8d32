#pragma once

// Workers that the program drives from a thread of its own (starpu_driver.h).
//
// The engine still has a thread for each, which fetches data and finishes tasks, but gets a task only when
// the program's thread asks for one. It then hands the call of the kernel to that thread, and waits. So that
// such a worker competes fairly with the others, every context's policy is polled while there is one.

#include <condition_variable>
#include <deque>
#include <string>

#include "starpu/sched/context.hpp"

namespace sidus::detail::capi {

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

[[nodiscard]] driver_table& all_drivers();
/// A CUDA device may have several.
[[nodiscard]] worker_set workers_of_driver(const starpu_driver* driver);

/// Before the first context opens.
void start_program_drivers(session& now);
/// Returns once no thread is inside starpu_driver_run.
void stop_program_drivers();

[[nodiscard]] bool has_program_drivers();
[[nodiscard]] bool is_driven_by_program(int worker);
/// Tells the worker's driver that a policy may have a task for it. Returns false if the engine drives it.
[[nodiscard]] bool wake_program_driver(int worker);

/// As `dispatch`, but a task that only the program's drivers can run is kept until one asks for it.
void send_to_workers(job& ready);
/// The same, once this thread has left the policy that it is in.
void send_after_policy(job& ready);

/// A line for a stall report, if the program has drivers and runs none.
[[nodiscard]] std::string describe_undriven_tasks();

}  // namespace sidus::detail::capi
