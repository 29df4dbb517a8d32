#include "data/upcoming_uses.hpp"

#include <algorithm>
#include <mutex>

#include "graph/ordering.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t horizon = 64;

}  // namespace

void upcoming_uses::add(task_ref task, turn when, bool writes, std::uint8_t processors) {
  const std::lock_guard held(lock_);
  if (entries_.size() == entries_.capacity()) {
    std::erase_if(entries_, [](const entry& each) { return has_started(each.task); });
    entries_.reserve(std::max<std::size_t>(4, 2 * entries_.size()));
    first_ = 0;
  }
  entries_.push_back({task, when, writes, processors});
  closed_ = false;
}

void upcoming_uses::close() {
  const std::lock_guard held(lock_);
  closed_ = true;
}

upcoming_uses::outlook upcoming_uses::look() {
  const std::lock_guard held(lock_);
  while (first_ != entries_.size() && has_started(entries_[first_].task)) ++first_;
  std::optional<turn> next;
  std::uint8_t processors = 0;
  // Readers may overtake each other, but nothing overtakes a writer or is overtaken by one.
  for (std::size_t index = first_; index != std::min(entries_.size(), first_ + horizon); ++index) {
    const entry& each = entries_[index];
    if (each.writes && next) break;
    if (!has_started(each.task) && (!next || each.when < *next)) {
      next = each.when;
      processors = each.processors;
    }
    if (each.writes) break;
  }
  return {next, closed_, processors};
}

}  // namespace sidus::detail
