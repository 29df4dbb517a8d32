#pragma once

#include <memory>
#include <utility>

#include "graph/node.hpp"

namespace sidus::detail {

struct subtask_scope;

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

  node& task;
  const bool is_body;
  /// Made by the body's first submission (exec/subtasks.hpp).
  std::shared_ptr<subtask_scope> subtasks;

 private:
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local running_task* innermost = nullptr;

  running_task* const outer_;
};

}  // namespace sidus::detail
