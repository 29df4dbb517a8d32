#pragma once

#include <exception>
#include <functional>
#include <source_location>
#include <span>
#include <string>

#include "exec/task_submitter.hpp"

namespace sidus::detail {

/// Submits the tasks that the engine supplies itself: hints, joins, folds and failures. Thread-safe.
class SIDUS_INTERNAL internal_tasks {
 public:
  internal_tasks(const graph_parts& parts, graph_planner& plans, task_submitter& tasks)
      : parts_(parts), plans_(plans), submitter_(tasks) {}

  void prefetch(data& target, processor kind, int index, std::source_location where);
  /// A contribution that leaves a reduction as it is.
  void contribute_nothing(use total, std::source_location where);
  void wont_use(data& target, std::source_location where);
  /// A task that ends after all of these, and fails if one did. `done` follows the rules of `on_done`.
  task join(std::span<const task> parts, std::source_location where,
            std::function<void(const std::exception_ptr&)> done = {});
  /// Stands in for a task that cannot run: it fails with this message, as does what it would have written,
  /// and then calls its callback. The type may be null.
  task submit_failure(const submission& wanted, std::string message);
  task submit_failure(data& target, const label& name, std::string message) {
    const use what{&target, mode::write};
    return submit_failure({name, nullptr, nullptr, {&what, 1}, 0}, std::move(message));
  }

  /// Folds a packed handle into another, which need not have a value.
  task fold(data& into, data& from, const reduction_rule& rule, std::source_location where);

 private:
  const graph_parts& parts_;
  graph_planner& plans_;
  task_submitter& submitter_;
};

}  // namespace sidus::detail
