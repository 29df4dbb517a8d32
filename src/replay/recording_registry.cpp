#include "replay/recording_registry.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "replay/recording_state.hpp"

namespace sidus::detail {
namespace {

/// Calls a function as if this thread were not recording.
template <class Function>
void outside_recording(recording_state* open, thread_registry& threads, Function function) {
  if (open != nullptr) threads.mine().capture = nullptr;
  function();
  if (open != nullptr) threads.mine().capture = open;
}

}  // namespace

void recording_registry::add(recording_state& fresh) {
  const std::lock_guard held(lock_);
  all_.insert(&fresh);
  has_any_ = true;
}

void recording_registry::watch(const data& target, recording_state& user) {
  const std::lock_guard held(lock_);
  users_.emplace(&target, &user);
}

void recording_registry::remove(recording_state& ending, const std::unordered_set<const data*>& watched) {
  const std::lock_guard held(lock_);
  for (const data* target : watched) {
    for (auto [each, last] = users_.equal_range(target); each != last;)
      each = each->second == &ending ? users_.erase(each) : std::next(each);
  }
  all_.erase(&ending);
  has_any_ = !all_.empty();
}

recording_state* recording_registry::open_recording() const {
  thread_registry& threads = parts_.graph.threads;
  return has_any_ && !threads.is_inherited() ? recording_state::of(threads.mine()) : nullptr;
}

void recording_registry::note_end(const data& target) noexcept try {
  if (!has_any_ || parts_.graph.threads.is_inherited()) return;
  const std::lock_guard held(lock_);
  for (auto [each, last] = users_.equal_range(&target); each != last; ++each)
    each->second->invalidate(fmt::format("its handle \"{}\" has ended", target.name));
  users_.erase(&target);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void recording_registry::end_handle(data& target, void (*end)(data&) noexcept) noexcept try {
  recording_state* const open = open_recording();
  if (open != nullptr && open->names(target) && (target.root != &target || !target.leaves_value()))
    return open->end_later([this, &target, end] { end_handle(target, end); });
  note_end(target);
  outside_recording(open, parts_.graph.threads, [&] { end(target); });
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void recording_registry::end_view(partition_state& view, void (*end)(partition_state&) noexcept) noexcept
    try {
  recording_state* const open = open_recording();
  if (open == nullptr) return end(view);
  if (std::ranges::none_of(view.children, [&](const data* child) { return open->names(*child->root); }))
    return outside_recording(open, parts_.graph.threads, [&] { end(view); });
  // The children end after their partition.
  open->end_later([&view, end] { end(view); });
  for (const data* child : view.children) open->keep(*child);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void recording_registry::note_move() {
  if (!has_any_) return;
  const std::lock_guard held(lock_);
  for (recording_state* each : all_) {
    if (each->layer() != nullptr)
      each->invalidate("data has moved between ranks since; record the round again");
  }
}

void recording_registry::stop() {
  const std::lock_guard held(lock_);
  for (recording_state* each : all_) each->stop();
  all_.clear();
  users_.clear();
  has_any_ = false;
}

}  // namespace sidus::detail
