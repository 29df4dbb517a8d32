#include "graph/failure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/diagnostics.hpp"
#include "graph/submitter.hpp"

namespace sidus::detail {
namespace {

/// So many reported tasks keep their failure, and so many threads one that another thread has reported.
constexpr std::size_t failures_kept = 2048;
constexpr std::uint64_t generations_in_word = 32;

task_ref first_in_word(task_ref task) {
  return {task.block, task.generation - task.generation % generations_in_word};
}

std::uint32_t bit_in_word(task_ref task) { return 1U << task.generation % generations_in_word; }

std::string task_message(const label& task, std::string_view reason) {
  return located(task.where, fmt::format("task \"{}\" failed: {}", task.text, reason));
}

class future_error final : public task_error {
 public:
  future_error(const failure_ptr& passed, bool has_reported)
      : task_error(passed->message, passed->cause), why(passed), is_report(has_reported) {}

  failure_ptr why;
  bool is_report;
};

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

failure_ptr failure_log::add_received(std::string message, std::exception_ptr cause) {
  const std::lock_guard held(lock_);
  const auto known = recent_by_text_.find(message);
  failure_ptr why = known != recent_by_text_.end()
                        ? known->second
                        : std::make_shared<failure>(std::move(message), std::move(cause));
  note(why);
  return why;
}

void failure_log::note(const failure_ptr& struck, bool has_future) {
  if (struck->log == nullptr) struck->log = this;
  if (has_future) {
    struck->has_submitter = true;
  } else {
    for (auto& [listener, first] : listeners_) keep_gravest(first, struck);
  }
  if (std::exchange(struck->period, period_) != period_) {
    struck->reported = false;  // An old failure that strikes again is news.
  } else if (struck->is_listed || struck->reported) {
    return;
  }
  struck->is_listed = true;
  recent_.push_back(struck);
  recent_by_text_.erase(struck->message);  // The key is the text of the failure that it maps to.
  recent_by_text_.emplace(struck->message, struck);
}

failure_ptr failure_log::add_for(node& task, const std::exception_ptr& cause) {
  const label name(task.name(), task.where);
  return task.type->has_future ? add_for_call(name, cause) : add_for(name, cause);
}

failure_ptr failure_log::add_for(const label& task, const std::exception_ptr& cause) {
  const failure_ptr passed = passed_on_by(cause);
  return passed ? passed : add(task_message(task, text_of(cause)), cause);
}

failure_ptr failure_log::add_for_call(const label& name, const std::exception_ptr& cause) {
  failure_ptr why = passed_on_by(cause);
  if (!why) why = std::make_shared<failure>(task_message(name, text_of(cause)), cause);
  add_for_future(why);
  return why;
}

void failure_log::add_for_future(const failure_ptr& why) {
  dropped_failures dropped;
  const std::lock_guard held(lock_);
  if (recent_.size() >= shorten_at_) drop_reported(dropped);
  note(why, true);
}

void failure_log::throw_for_future(const failure_ptr& why, bool is_input) {
  if (!is_input) why->reported = true;
  throw future_error(why, !is_input);
}

failure_ptr failure_log::passed_on_by(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const future_error& passing) {
    const void* const log = passing.why->log;
    if (log != nullptr && log != this) return nullptr;
    const std::lock_guard held(lock_);
    if (passing.is_report) passing.why->reported = false;
    return passing.why;
  } catch (...) {
    return nullptr;
  }
}

failure_ptr failure_log::add_for(node& task, std::string_view reason) {
  return add(task_message(label(task.name(), task.where), reason));
}

void failure_log::blame(task_ref task, const failure_ptr& why) { record(task, why, true); }

void failure_log::blame_unless_reported(task_ref task, const failure_ptr& why) {
  record(task, why, !why->reported);
}

void failure_log::record(task_ref task, const failure_ptr& why, bool is_news) {
  dropped_failures dropped;
  const std::lock_guard held(lock_);
  tasks_.emplace(task, entry{why, ++strikes_});
  if (is_news && task.block->type->has_future) {
    note(why, true);
  } else if (is_news) {
    note(why);
    why->has_submitter = true;
    entry& first = submitters_[task.block->submitter()];
    keep_gravest(first.why, why);
    first.strike = strikes_;
  }
  if (tasks_.size() >= compact_at_) compact(dropped);
}

void failure_log::compact(dropped_failures& dropped) {
  const auto drop_if_old = [&](const entry& each) {
    if (!each.why->reported || strikes_ - each.strike < failures_kept) return false;
    dropped.push_back(each.why);
    return true;
  };
  const auto sorted = static_cast<std::ptrdiff_t>(old_tasks_.size());
  std::erase_if(tasks_, [&](const auto& each) {
    const auto& [task, failed] = each;
    if (!drop_if_old(failed)) return false;
    const std::uint32_t bit = bit_in_word(task);
    old_tasks_.push_back({first_in_word(task), bit, failed.why->is_cancellation() ? bit : 0});
    return true;
  });
  std::ranges::inplace_merge(old_tasks_, old_tasks_.begin() + sorted, {}, &old_failures::first);
  auto end = old_tasks_.begin();
  for (const old_failures& next : old_tasks_) {
    if (end == old_tasks_.begin() || end[-1].first != next.first) {
      *end++ = next;
    } else {
      end[-1].failed |= next.failed;
      end[-1].cancelled |= next.cancelled;
    }
  }
  old_tasks_.erase(end, old_tasks_.end());
  old_tasks_.shrink_to_fit();

  // Threads that have ended never wait again.
  if (submitters_.size() > failures_kept)
    std::erase_if(submitters_, [&](const auto& each) { return drop_if_old(each.second); });
  drop_reported(dropped);
  compact_at_ = std::max(2 * tasks_.size(), failures_kept) + old_tasks_.size() / 64;
}

void failure_log::drop_reported(dropped_failures& dropped) {
  std::erase_if(recent_, [&](const failure_ptr& each) {
    if (!each->reported || !each->has_submitter) return false;
    each->is_listed = false;
    dropped.push_back(each);
    if (const auto latest = recent_by_text_.find(each->message);
        latest != recent_by_text_.end() && latest->second == each)
      recent_by_text_.erase(latest);
    return true;
  });
  shorten_at_ = std::max(2 * recent_.size(), failures_kept);
}

failure_ptr failure_log::failure_of(task_ref task) {
  const std::lock_guard held(lock_);
  if (const auto found = tasks_.find(task); found != tasks_.end()) return found->second.why;
  const auto old = std::ranges::lower_bound(old_tasks_, first_in_word(task), {}, &old_failures::first);
  if (old == old_tasks_.end() || old->first != first_in_word(task) || (old->failed & bit_in_word(task)) == 0)
    return nullptr;
  const bool cancelled = (old->cancelled & bit_in_word(task)) != 0;
  return std::make_shared<failure>(
      located_on_rank(cancelled
                          ? "the task was cancelled"
                          : "the task failed or was skipped, as an earlier wait has reported; its cause "
                            "is no longer kept, since many tasks have failed after it"),
      cancelled ? cancelled_cause() : nullptr);
}

void failure_log::add_listener(const void* listener) {
  const std::lock_guard held(lock_);
  listeners_.emplace(listener, nullptr);
}

void failure_log::remove_listener(const void* listener) {
  const std::lock_guard held(lock_);
  listeners_.erase(listener);
}

failure_ptr failure_log::take(const void* listener) try {
  dropped_failures dropped;
  decltype(submitters_)::node_type mine;  // It too ends after the lock is dropped.
  const std::lock_guard held(lock_);
  failure_ptr first = listener != nullptr ? std::exchange(listeners_.at(listener), nullptr) : nullptr;
  dropped.swap(recent_);
  recent_by_text_.clear();
  mine = submitters_.extract(current_submitter());
  if (mine) keep_gravest(first, mine.mapped().why);
  for (const failure_ptr& each : dropped) {
    if (!each->reported.exchange(true) || !each->has_submitter) keep_gravest(first, each);
  }
  ++period_;
  if (first && tasks_.size() > 2 * failures_kept + old_tasks_.size() / 64) compact(dropped);
  return first;
} catch (const std::bad_alloc&) {
  out_of_memory();  // The failures count as reported by now, so a second wait would hide them.
}

failure_ptr failure_log::unreported() {
  const std::lock_guard held(lock_);
  const auto found = std::ranges::find_if(
      recent_, [](const failure_ptr& each) { return !each->reported && !each->is_cancellation(); });
  return found != recent_.end() ? *found : nullptr;
}

}  // namespace sidus::detail
