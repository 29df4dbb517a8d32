#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "graph/failure.hpp"
#include "graph/node.hpp"

namespace sidus::detail {

class calls;
struct outcome;
struct subtask_scope;
struct thread_state;

/// The failures of calls whose futures a body has dropped unread.
struct dropped_calls {
  /// The body fails for this reason.
  failure_ptr unheard;
  /// An exception was unwinding the body, so this matters only if that proves to be a cancellation.
  failure_ptr during_unwinding;
};

/// Marks, until the end of the scope, the task whose body or callback this thread is in.
class SIDUS_INTERNAL running_task {
 public:
  running_task(node& running, bool in_body)
      : task(running), is_body(in_body), outer_(std::exchange(innermost, this)) {}
  ~running_task() { innermost = outer_; }
  running_task(const running_task&) = delete;
  running_task& operator=(const running_task&) = delete;

  /// Null outside bodies and callbacks.
  [[nodiscard]] static running_task* current() { return innermost; }

  /// Takes the thread out of its body until the end of the scope.
  class set_aside {
   public:
    set_aside() : hidden_(std::exchange(innermost, nullptr)) {}
    ~set_aside() { innermost = hidden_; }
    set_aside(const set_aside&) = delete;
    set_aside& operator=(const set_aside&) = delete;

   private:
    running_task* const hidden_;
  };

  /// Whether this is a handle of the body's own task, which lasts as long as the task.
  [[nodiscard]] bool holds(const resource* target) const {
    return is_body &&
           std::ranges::any_of(task.accesses(), [&](node_access each) { return &each.target() == target; });
  }

  /// Unique in the process, and never 0.
  [[nodiscard]] std::uint64_t serial();

  /// For a call, the task on whose stack it runs.
  node& task;
  const bool is_body;
  /// Set in a call, which has none of that task's data.
  const outcome* call = nullptr;
  /// It has named its data by a view, so the program may have ended the handle.
  bool names_views = false;
  /// Made by the body's first submission (exec/subtasks.hpp).
  std::shared_ptr<subtask_scope> subtasks;

  /// What the body has forked (exec/calls.hpp). The rest is set together with `owner`.
  struct forks {
    calls* owner = nullptr;
    thread_state* worker = nullptr;
    /// Where its calls begin in the worker's queue.
    std::int64_t floor = 0;
    /// Tells it from earlier bodies at the same address, once it has forked.
    std::uint64_t number = 0;
    /// Those that it has not run itself.
    std::uint64_t outstanding = 0;
    /// Two for each stolen one that has ended, and one more once the body may be asleep.
    std::atomic<std::uint64_t> returned{0};
    std::unique_ptr<dropped_calls> dropped;
  } forked;
  /// Where its subtasks begin on its thread's `ready_stack`, once it has any.
  std::uint64_t first_subtask = ~std::uint64_t{0};

 private:
  static inline constinit thread_local running_task* innermost = nullptr;

  running_task* const outer_;
  std::uint64_t serial_ = 0;
};

inline std::uint64_t running_task::serial() {
  static constinit std::atomic<std::uint64_t> last{0};
  if (serial_ == 0) serial_ = ++last;
  return serial_;
}

}  // namespace sidus::detail
