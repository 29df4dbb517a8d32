#include "exec/cancellation.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "graph/ordering.hpp"

namespace sidus::detail {

void cancellation::cancel(task_ref task, std::source_location where) {
  if (has_started(task)) return;
  const std::lock_guard held(lock_);
  chosen_.emplace(task, verdict{where});
  update();
}

void cancellation::refuse(task_ref task, const failure_ptr& why) {
  const std::lock_guard held(lock_);
  keep_gravest(chosen_[task].why, why);
  update();
}

void cancellation::cancel_all(std::source_location where) {
  const std::lock_guard held(lock_);
  if (!all_)
    all_ = std::make_shared<failure>(located(where, "pending tasks were cancelled"), cancelled_cause());
  update();
}

void cancellation::end() {
  if (!is_on()) return;
  const std::lock_guard held(lock_);
  all_ = nullptr;
  std::erase_if(chosen_, [](const auto& entry) { return is_done(entry.first); });
  update();
}

failure_ptr cancellation::veto(node& task) {
  if (!is_on() || task.type->is_internal()) return nullptr;
  const std::lock_guard held(lock_);
  failure_ptr why = all_;
  if (const auto entry = chosen_.extract(ref_to(task)); entry && entry.mapped().why) {
    why = entry.mapped().why;
  } else if (entry) {
    why = std::make_shared<failure>(
        located(entry.mapped().where, fmt::format("task \"{}\" was cancelled", task.name())),
        cancelled_cause());
  }
  // Those that were running already are never asked about.
  while (!chosen_.empty() && has_started(chosen_.begin()->first)) chosen_.erase(chosen_.begin());
  update();
  return why;
}

}  // namespace sidus::detail
