#pragma once

// Where the threads of all the runtimes in this process run.

#include <string>

#include "machine/core_budget.hpp"

namespace sidus::detail {

/// Names and binds the calling thread, which must be one of the runtime's own. With no `cpus`, it may run
/// wherever its creator may.
SIDUS_INTERNAL void become_runtime_thread(const std::string& name, const cpu_list& cpus);

/// Moves all those threads, and any later one that is planned elsewhere, to these hardware threads.
void confine_runtime_threads(const cpu_list& cpus);

/// Says that a runtime is using its cores, for as long as it lives. While the runtimes have more threads than
/// cores between them, all yield when they poll.
class core_claim {
 public:
  /// If another runtime is on the same cores, this changes the plan so that its threads may use any of them,
  /// and the system finds those that are idle.
  explicit core_claim(core_plan& plan);
  ~core_claim();
  core_claim(const core_claim&) = delete;
  core_claim& operator=(const core_claim&) = delete;

  /// Only so many of the cores are this process's after all.
  static void limit_all(int cores);

 private:
  [[nodiscard]] bool overlaps(const core_claim& other) const;
  static void judge_crowding();

  cpu_list cpus_;
  int cores_;
  int threads_;
};

}  // namespace sidus::detail
