#include "exec/task_submitter.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "exec/outside_events.hpp"
#include "exec/submission_capture.hpp"
#include "exec/subtasks.hpp"

namespace sidus::detail {
namespace {

/// Tells eviction what is coming.
void announce_uses(node& fresh) try {
  for (const node_access access : fresh.accesses()) {
    if (!access.repeats() && !access.reduces())
      data_of(access).future.add(ref_to(fresh), turn::of(fresh), access.writes() && !access.commutes(),
                                 fresh.processors);
  }
} catch (const std::bad_alloc&) {
  out_of_memory();
}

}  // namespace

[[gnu::always_inline]] inline linked_node task_submitter::link(thread_state& me, const submission& wanted,
                                                               std::uint8_t processors) {
  const bool checks_all = with_.checks_handles;
  bool may_need_room = false;
  unsigned modes = 0;
  for (const use& each : wanted.uses) {
    modes |= static_cast<unsigned>(each.how);
    // The checking mode looks for handles that have ended, which must not be read.
    if (checks_all || each.target == nullptr || each.target->owner.get() != with_.owner) [[unlikely]] {
      if (each.how == mode::scratch) continue;
      // A stale copy is renewed in another node's turn, which may come after the program has ended the
      // handle.
      if (wanted.type->kind == node_kind::transfer && each.how == loosened(mode::write)) continue;
      with_.handles.check(each.target, wanted.name);
    }
    // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the check throws for a null handle.
    may_need_room |= each.target->unclaimed.load(std::memory_order_relaxed);
  }
  const bool has_plain_modes = is_read_or_write(static_cast<mode>(modes));
  const bool plain = has_plain_modes && wanted.after_count == 0;
  may_need_room |= !has_plain_modes;
  if (may_need_room) [[unlikely]]
    with_.memory.make_room(wanted.uses);
  team* workers = team_for(wanted, processors);
  node& fresh = with_.builder.build(me, wanted, processors, workers);
  if (plain && wanted.uses.empty()) return {fresh, 0};
  link_result linked = plain ? detail::link(fresh, me.cache, {}, false) : link_result{};
  if (!plain || linked.obstacle != nullptr) [[unlikely]] {
    linked.hold = link_with_care(me, fresh, wanted);
  } else if (may_need_room) [[unlikely]] {
    with_.memory.request(fresh);
  }
  if (fresh.has_device_body()) announce_uses(fresh);
  return {fresh, linked.hold};
}

linked_node task_submitter::link(const submission& wanted, std::uint8_t processors) {
  thread_state& me = with_.threads.mine();
  require_not_recording(me, wanted.name);
  return link(me, wanted, processors);
}

linked_node task_submitter::link_by_rule(const submission& wanted, std::uint8_t processors, link_rule& rule) {
  thread_state& me = with_.threads.mine();
  require_not_recording(me, wanted.name);
  team* workers = team_for(wanted, processors);
  node& fresh = with_.builder.build(me, wanted, processors, workers);
  rule.subject = &fresh;
  link_rule* const outer = std::exchange(me.cache.rule, &rule);
  std::uint64_t hold = 0;
  try {
    hold = link_with_care(me, fresh, wanted, &rule);
  } catch (...) {
    me.cache.rule = outer;
    throw;
  }
  me.cache.rule = outer;
  if (fresh.has_device_body()) announce_uses(fresh);
  return {fresh, hold};
}

std::uint64_t task_submitter::link_with_care(thread_state& me, node& fresh, const submission& wanted,
                                             const link_rule* rule) {
  try {
    const std::vector<task_ref> after = rule != nullptr ? rule->also_after : edges_of(wanted);
    bool planned = false;
    if (!after.empty() || rule != nullptr) fresh.never_ahead = true;
    for (std::size_t index = 0; index != wanted.uses.size(); ++index) {
      const use& each = wanted.uses[index];
      planned = planned || each.how == mode::commute || each.how == mode::reduce;
      if (each.how == mode::scratch)
        fresh.accesses()[index] =
            node_access(with_.handles.create_scratch(each, fresh.where).release(), mode::scratch);
    }
    if (!planned) {
      const link_result linked = detail::link(fresh, me.cache, after, false);
      if (linked.obstacle == nullptr) {
        with_.memory.request(fresh);
        with_.events.note_follower(fresh, after);
        return linked.hold;
      }
      if (linked.refused && rule != nullptr) rule->refuse();
    }
    const std::uint64_t hold = with_.plans.link(fresh, wanted.uses, after);
    with_.events.note_follower(fresh, after);
    return hold;
  } catch (...) {
    for (const node_access access : fresh.accesses()) {
      if (access.is_scratch() && access != node_access(nullptr, mode::scratch) && data_of(access).scratch)
        with_.handles.destroy(data_of(access));
    }
    node_builder::abandon(me, fresh);
    throw;
  }
}

std::vector<task_ref> task_submitter::edges_of(const submission& wanted) const {
  std::vector<task_ref> edges;
  for (const task& earlier : std::span(wanted.after, wanted.after_count)) {
    require_not_recorded(earlier, wanted.name);
    const std::uint64_t serial = door::runtime_of(earlier);
    if (serial == with_.threads.serial()) {
      edges.push_back(ref_of(earlier));
    } else if (serial != 0 && with_.is_running(serial)) {
      misuse(wanted.name.where,
             fmt::format("\"{}\" is to run after a task of another runtime", wanted.name.text));
    }
  }
  return edges;
}

void task_submitter::check(const submission& wanted) {
  std::uint8_t processors = bodies_of(*wanted.type) & with_.workers.kinds();
  (void)team_for(wanted, processors);
  (void)edges_of(wanted);
  bool reduces = false;
  for (const use& each : wanted.uses) {
    reduces = reduces || each.how == mode::reduce;
    if (each.how == mode::scratch)
      with_.handles.destroy(*with_.handles.create_scratch(each, wanted.name.where).release());
  }
  if (reduces) with_.plans.check(wanted.uses, wanted.name);
}

task task_submitter::submit(const submission& wanted) {
  const std::uint8_t processors = bodies_of(*wanted.type) & with_.workers.kinds();
  if (processors == 0 && !wanted.type->is_internal()) [[unlikely]]
    with_.workers.refuse(wanted);
  if (running_task::current() != nullptr) [[unlikely]] {
    if (const std::optional<task> submitted = with_.nested.submit(wanted, processors)) return *submitted;
  }
  thread_state& me = with_.threads.mine();
  if (submission_capture* const recording = capture_of(me)) [[unlikely]]
    return recording->take(wanted);
  return with_.flow.launch(me, link(me, wanted, processors));
}

}  // namespace sidus::detail
