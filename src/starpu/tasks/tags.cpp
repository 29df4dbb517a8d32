#include "starpu/tasks/tags.hpp"

#include <algorithm>
#include <cstdarg>
#include <unordered_map>

#include <fmt/format.h>

#include "starpu/core/inherited.hpp"
#include "starpu/core/session.hpp"
#include "starpu/tasks/subsystems.hpp"

namespace sidus::detail::capi {
namespace {

struct tag_state {
  gate start;
  signal end;
  bool is_done = false;
  /// Set, and dropped, when the tag is next notified. The program may remove or restart it straight after.
  std::vector<bool*> waiters;
};

/// Under `edges_lock`.
std::unordered_map<starpu_tag_t, tag_state>& tag_table() {
  return process_state<std::unordered_map<starpu_tag_t, tag_state>>();
}

void notify_from_program(starpu_tag_t id, bool restarts) {
  freed_holds freed;
  const std::lock_guard held(edges_lock());
  notify_tag(id, {}, freed);
  tag_table()[id].is_done = !restarts;
}

void require_unawaited(starpu_tag_t id, const tag_state& tag, const char* function = __builtin_FUNCTION()) {
  if (!tag.start.waiting.empty() || !tag.waiters.empty())
    refuse(function, fmt::format("something is still waiting for tag {}", id));
}

}  // namespace

bool pass_tag(barrier& start, bool rearms) {
  tag_state& tag = tag_table()[start.task.tag_id];
  // Several tasks may share a tag, which is done with the first.
  if (rearms) tag.is_done = false;
  tag.start.task = &start.task;
  return tag.start.pass(start);
}

void notify_tag(starpu_tag_t id, task_ref source, freed_holds& freed) {
  tag_state& tag = tag_table()[id];
  if (std::exchange(tag.is_done, true)) return;
  tag.end.source = source;
  tag.end.fire(freed);
  if (tag.waiters.empty()) return;
  for (bool* heard : std::exchange(tag.waiters, {})) *heard = true;
  running->runtime->room().news.ring();
}

void forget_task_of_tag(const starpu_task& task) {
  const auto found = tag_table().find(task.tag_id);
  if (found != tag_table().end() && found->second.start.task == &task) found->second.start.task = nullptr;
}

const signal* end_of_tag(starpu_tag_t id) {
  const auto found = tag_table().find(id);
  return found != tag_table().end() ? &found->second.end : nullptr;
}

void stop_tags(session& /*now*/) {
  const std::lock_guard held(edges_lock());
  tag_table() = std::unordered_map<starpu_tag_t, tag_state>();
}

void for_each_open_tag(const std::function<void(const open_tag&)>& visit) {
  for (const auto& [id, tag] : tag_table()) {
    if (!tag.is_done) visit({id, tag.end, tag.start.task != nullptr, !tag.waiters.empty()});
  }
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_tag_declare_deps_array(starpu_tag_t tag, unsigned count, starpu_tag_t* predecessors) {
  if (count == 0) return;
  freed_holds freed;
  const std::lock_guard held(edges_lock());
  const std::shared_ptr<edge_group> group = tag_table()[tag].start.add_group(count);
  for (const starpu_tag_t id : std::span(predecessors, count)) {
    if (id == tag) refuse(__func__, fmt::format("tag {} cannot depend on itself", tag));
    tag_state& earlier = tag_table()[id];
    earlier.end.add_successor(group, earlier.is_done, freed);
  }
}

void starpu_tag_declare_deps(starpu_tag_t tag, unsigned count, ...) {
  std::vector<starpu_tag_t> predecessors(count);
  va_list list;
  va_start(list, count);
  for (starpu_tag_t& each : predecessors) each = va_arg(list, starpu_tag_t);
  va_end(list);
  starpu_tag_declare_deps_array(tag, count, predecessors.data());
}

int starpu_tag_wait_array(unsigned count, starpu_tag_t* tags) {
  require_may_block("starpu_tag_wait");
  const auto heard = std::make_unique<bool[]>(count);
  std::unique_lock held(edges_lock());
  for (unsigned index = 0; index != count; ++index) {
    tag_state& tag = tag_table()[tags[index]];
    heard[index] = tag.is_done;
    if (!tag.is_done) tag.waiters.push_back(&heard[index]);
  }
  const bool are_done = std::all_of(heard.get(), heard.get() + count, std::identity());
  held.unlock();
  if (are_done) return 0;
  session& now = current("starpu_tag_wait");
  const sidus::detail::watched_wait watched(now.runtime->stalls(), "starpu_tag_wait");
  for (unsigned index = 0; index != count; ++index) {
    now.runtime->waits().until([&] {
      const std::lock_guard looking(edges_lock());
      return heard[index];
    });
  }
  return 0;
}

int starpu_tag_wait(starpu_tag_t tag) { return starpu_tag_wait_array(1, &tag); }
void starpu_tag_notify_from_apps(starpu_tag_t tag) { notify_from_program(tag, false); }
void starpu_tag_notify_restart_from_apps(starpu_tag_t tag) { notify_from_program(tag, true); }

void starpu_tag_restart(starpu_tag_t tag) {
  const std::lock_guard held(edges_lock());
  tag_table()[tag].is_done = false;
}

void starpu_tag_remove(starpu_tag_t tag) {
  const std::lock_guard held(edges_lock());
  const auto found = tag_table().find(tag);
  if (found == tag_table().end()) return;
  require_unawaited(tag, found->second);
  tag_table().erase(found);
}

void starpu_tag_clear() {
  const std::lock_guard held(edges_lock());
  for (const auto& [id, tag] : tag_table()) require_unawaited(id, tag);
  tag_table().clear();
}

starpu_task* starpu_tag_get_task(starpu_tag_t tag) {
  const std::lock_guard held(edges_lock());
  const auto found = tag_table().find(tag);
  return found != tag_table().end() ? found->second.start.task : nullptr;
}
