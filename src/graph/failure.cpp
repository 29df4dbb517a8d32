#include "graph/failure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

std::string task_message(node& task, std::string_view reason) {
  return located(task.where, fmt::format("task \"{}\" failed: {}", task.name(), reason));
}

}  // namespace

failure_ptr failure_log::add(std::string message, std::exception_ptr cause) {
  auto added = std::make_shared<failure>(std::move(message), std::move(cause));
  const std::lock_guard held(lock_);
  added_.push_back(added);
  if (!first_) first_ = added;
  return added;
}

failure_ptr failure_log::add_for(node& task, const std::exception_ptr& cause) {
  return add(task_message(task, text_of(cause)), cause);
}

failure_ptr failure_log::add_for(node& task, std::string_view reason) {
  return add(task_message(task, reason));
}

void failure_log::blame(task_ref task, const failure_ptr& why) {
  const std::lock_guard held(lock_);
  tasks_.emplace(task, why);
  if (!first_) first_ = why;
}

failure_ptr failure_log::failure_of(task_ref task) {
  const std::lock_guard held(lock_);
  const auto found = tasks_.find(task);
  return found != tasks_.end() ? found->second : nullptr;
}

failure_ptr failure_log::take() {
  const std::lock_guard held(lock_);
  for (const failure_ptr& added : added_) added->reported = true;
  added_.clear();
  return std::exchange(first_, nullptr);
}

failure_ptr failure_log::unreported() {
  const std::lock_guard held(lock_);
  const auto found = std::ranges::find_if(added_, [](const failure_ptr& added) { return !added->reported; });
  return found != added_.end() ? *found : nullptr;
}

}  // namespace sidus::detail
