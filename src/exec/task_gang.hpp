#pragma once

// The CPU workers that a C++ task has asked for with `cores`. They are a gang (sched/gang_scheduler.hpp).
//
// Each helper is summoned by a small task that goes before all its others, and sleeps in that task's body. So
// a worker pays nothing to be available, and a trace shows where its time went.

#include <optional>

#include "sched/scheduler.hpp"

namespace sidus::detail {

class executor;
class node_builder;

/// Holds a task's workers while it lives. The worker that is about to call the body makes it.
class SIDUS_INTERNAL task_gang {
 public:
  struct collaborators {
    thread_registry& threads;
    scheduler& scheduling;
    node_builder& builder;
    executor& flow;
  };
  [[nodiscard]] static bool is_wanted_by(node& task) {
    return task.has_team && task.workers()->gang_size != 0;
  }
  /// Blocks until the helpers have arrived.
  task_gang(const collaborators& with, thread_state& me, node& task);
  ~task_gang();
  task_gang(const task_gang&) = delete;
  task_gang& operator=(const task_gang&) = delete;

  [[nodiscard]] static int size_on_this_thread() {
    return current != nullptr ? static_cast<int>(current->plan_.helpers) + 1 : 1;
  }

  /// Lets the helpers of this thread's gang, if it has one, go until the end of the scope. A body that waits
  /// for other tasks needs one, since those may need the helpers.
  class recess {
   public:
    recess() : suspended_(current) {
      if (suspended_ != nullptr) [[unlikely]]
        suspended_->disperse();
    }
    ~recess() {
      if (suspended_ != nullptr) [[unlikely]]
        suspended_->assemble();
    }
    recess(const recess&) = delete;
    recess& operator=(const recess&) = delete;

   private:
    task_gang* const suspended_;
  };

 private:
  void assemble() noexcept;
  void disperse() noexcept;
  void summon(worker_index helper);

  /// Null during a recess.
  static inline constinit thread_local task_gang* current = nullptr;

  /// A leader that waited for more workers could be waiting for its own helpers.
  const recess outer_;
  const collaborators with_;
  thread_state& me_;
  node& task_;
  gang_plan plan_;
  std::optional<gang_scheduler::gang> gang_;
  int openmp_threads_before_ = 0;
  int mkl_threads_before_ = 0;
};

}  // namespace sidus::detail
