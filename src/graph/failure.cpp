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

task_error failure::report() try {
  reported = true;
  return {message, cause};
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool failure::is_cancellation() const { return cause == cancelled_cause(); }

void keep_gravest(failure_ptr& kept, const failure_ptr& later) {
  if (!kept || (later && kept->is_cancellation() && !later->is_cancellation())) kept = later;
}

failure_ptr failure_log::add(std::string message, std::exception_ptr cause) {
  auto added = std::make_shared<failure>(std::move(message), std::move(cause));
  const std::lock_guard held(lock_);
  note(added);
  return added;
}

void failure_log::note(const failure_ptr& struck) {
  for (auto& [listener, first] : listeners_) keep_gravest(first, struck);
  if (std::exchange(struck->recent, true)) return;
  struck->reported = false;  // An old failure that strikes again is news.
  recent_.push_back(struck);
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
  note(why);
}

failure_ptr failure_log::failure_of(task_ref task) {
  const std::lock_guard held(lock_);
  const auto found = tasks_.find(task);
  return found != tasks_.end() ? found->second : nullptr;
}

void failure_log::add_listener(const void* listener) {
  const std::lock_guard held(lock_);
  listeners_.emplace(listener, nullptr);
}

void failure_log::remove_listener(const void* listener) {
  const std::lock_guard held(lock_);
  listeners_.erase(listener);
}

failure_ptr failure_log::take(const void* listener) {
  const std::lock_guard held(lock_);
  failure_ptr first = listener != nullptr ? std::exchange(listeners_.at(listener), nullptr) : nullptr;
  for (const failure_ptr& each : recent_) {
    keep_gravest(first, each);
    each->recent = false;
  }
  recent_.clear();
  return first;
}

failure_ptr failure_log::unreported() {
  const std::lock_guard held(lock_);
  const auto found = std::ranges::find_if(
      recent_, [](const failure_ptr& each) { return !each->reported && !each->is_cancellation(); });
  return found != recent_.end() ? *found : nullptr;
}

}  // namespace sidus::detail
