// From a submission to a node in the graph.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "base/diagnostics.hpp"
#include "graph/submitter.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t name_limit = 255;

bool is_read_or_write(mode how) { return how <= mode::read_write; }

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

void refuse_empty_value(const label& reader, bool is_task, const data& target) {
  misuse(
      reader.where,
      fmt::format(
          "{} reads \"{}\", which has no value yet; write it first, or create it over memory that holds one",
          is_task ? fmt::format("task \"{}\"", reader.text) : std::string(reader.text), target.name));
}

void engine::check_handle(const data* target, const label& user) const {
  if (target == nullptr)
    misuse(user.where, fmt::format("\"{}\" was given an empty or moved-from handle", user.text));
  if (checker_) checker_->require_alive(target, user);
  if (target->owner.get() != this) {
    misuse(user.where, fmt::format("\"{}\" was given \"{}\", a handle of another runtime{}", user.text,
                                   target->name, target->owner->stopped() ? " that has ended" : ""));
  }
}

node& engine::build(thread_state& me, const submission& wanted, std::uint8_t processors, team* workers) {
  const task_type& type = *wanted.type;
  const bool numbered = processors > bit(processor::cpu) || type.gated;
  const std::size_t name_length = std::min(wanted.name.text.size(), name_limit);
  const std::size_t closure_offset = node::closure_offset(wanted.uses.size(), type);
  const std::uint32_t thread = current_submitter();
  const bool names_submitter = thread != node::usual_submitter;
  node& fresh = me.cache.take_node(
      closure_offset + type.closure_bytes + name_length + (names_submitter ? sizeof thread : 0) +
      (workers != nullptr ? sizeof(void*) : 0) + (numbered ? sizeof(node::device_notes) : 0));
  char* closure = reinterpret_cast<char*>(&fresh) + closure_offset;
  try {
    type.move(closure, wanted.closure);
  } catch (...) {
    me.cache.give(fresh);
    throw;
  }
  bool slow_path = workers != nullptr || type.gated || !scheduler_.allows_shortcut();
  for (node_access* next = fresh.accesses().data(); const use& each : wanted.uses) {
    ::new (next++) node_access(each.target, each.how);
    slow_path = slow_path || !is_read_or_write(each.how) || each.target->slow_path;
  }
  fresh.type = &type;
  fresh.where = wanted.name.where;
  fresh.priority = wanted.priority;
  fresh.access_count = static_cast<std::uint32_t>(wanted.uses.size()) & 0x7FFF'FFFFU;
  fresh.names_submitter = names_submitter ? 1 : 0;
  fresh.name_length = static_cast<std::uint8_t>(name_length);
  fresh.processors = processors;
  fresh.place = memory_id::host;
  fresh.ahead = fresh.executed = fresh.failed = fresh.timed = fresh.uncounted = false;
  fresh.slow_path = slow_path;
  const running_task* submitter = running_task::current();
  fresh.depth = submitter != nullptr ? (submitter->task.depth % node::most_depth + 1) & node::most_depth : 0;
  fresh.never_ahead = type.hint || forbids_run_ahead(type);
  fresh.has_team = workers != nullptr;
  if (probes_tasks_ && fresh.is_users()) [[unlikely]] {
    fresh.slow_path = true;
    if (shuffler_.is_on()) fresh.priority = shuffler_.next_priority();
  }
  std::copy_n(wanted.name.text.data(), name_length, closure + type.closure_bytes);
  if (names_submitter) std::memcpy(closure + type.closure_bytes + name_length, &thread, sizeof thread);
  if (workers != nullptr) fresh.set_workers(workers);
  if (numbered) {
    fresh.set_notes({.sequence = device_tasks_.fetch_add(1, std::memory_order_relaxed)});
    fresh.expected_ns = 0;
  }
  return fresh;
}

linked_node engine::link(thread_state& me, const submission& wanted, std::uint8_t processors) {
  bool plain = wanted.after_count == 0;
  bool may_need_room = false;
  for (const use& each : wanted.uses) {
    if (probes_tasks_ || each.target == nullptr || each.target->owner.get() != this) [[unlikely]] {
      if (each.how != mode::scratch) check_handle(each.target, wanted.name);
    }
    plain = plain && is_read_or_write(each.how);
    may_need_room = may_need_room || !is_read_or_write(each.how) ||
                    each.target->unclaimed.load(std::memory_order_relaxed);
  }
  if (may_need_room) [[unlikely]]
    admission_.make_room(wanted.uses);
  const bool chosen = wanted.workers.group != nullptr || wanted.workers.pinned;
  team* workers = chosen ? scheduler_.team_for(wanted, processors) : nullptr;
  node& fresh = build(me, wanted, processors, workers);
  if (plain && wanted.uses.empty()) return {fresh, 0};
  link_result linked = plain ? detail::link(fresh, me.cache, {}, false) : link_result{};
  if (!plain || linked.obstacle != nullptr) [[unlikely]] {
    linked.hold = link_with_care(me, fresh, wanted);
  } else if (may_need_room) [[unlikely]] {
    admission_.request(fresh);
  }
  if (fresh.has_device_body()) announce_uses(fresh);
  return {fresh, linked.hold};
}

linked_node engine::link_by_rule(const submission& wanted, std::uint8_t processors, link_rule& rule) {
  thread_state& me = threads_.mine();
  const bool chosen = wanted.workers.group != nullptr || wanted.workers.pinned;
  team* workers = chosen ? scheduler_.team_for(wanted, processors) : nullptr;
  node& fresh = build(me, wanted, processors, workers);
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

std::uint64_t engine::link_with_care(thread_state& me, node& fresh, const submission& wanted,
                                     const link_rule* rule) {
  try {
    const std::vector<task_ref> after = rule != nullptr ? rule->also_after : edges_of(wanted);
    bool planned = false;
    fresh.never_ahead = forbids_run_ahead(*fresh.type) || !after.empty() || rule != nullptr;
    for (std::size_t index = 0; index != wanted.uses.size(); ++index) {
      const use& each = wanted.uses[index];
      planned = planned || each.how == mode::commute || each.how == mode::reduce;
      if (each.how == mode::commute) fresh.never_ahead = true;
      if (each.how == mode::scratch)
        fresh.accesses()[index] = node_access(create_scratch(each, fresh.where).release(), mode::scratch);
    }
    if (!planned) {
      const link_result linked = detail::link(fresh, me.cache, after, false);
      if (linked.obstacle == nullptr) {
        admission_.request(fresh);
        return linked.hold;
      }
      if (linked.refused && rule != nullptr) rule->refuse();
    }
    return planner_.link(fresh, wanted.uses, after);
  } catch (...) {
    for (const node_access access : fresh.accesses()) {
      if (access.is_scratch() && access != node_access(nullptr, mode::scratch) && data_of(access).scratch)
        destroy_private(data_of(access));
    }
    if (fresh.type->destroy != nullptr) fresh.type->destroy(fresh.closure());
    me.cache.give(fresh);
    throw;
  }
}

std::vector<task_ref> engine::edges_of(const submission& wanted) const {
  std::vector<task_ref> edges;
  for (const task& earlier : std::span(wanted.after, wanted.after_count)) {
    const std::uint64_t serial = door::runtime_of(earlier);
    if (serial == threads_.serial()) {
      edges.push_back(ref_of(earlier));
    } else if (serial != 0 && find(serial)) {
      misuse(wanted.name.where,
             fmt::format("\"{}\" is to run after a task of another runtime", wanted.name.text));
    }
  }
  return edges;
}

void engine::check(const submission& wanted) {
  std::uint8_t processors = bodies_of(*wanted.type) & processors_;
  if (wanted.workers.group != nullptr || wanted.workers.pinned) (void)scheduler_.team_for(wanted, processors);
  (void)edges_of(wanted);
  bool reduces = false;
  for (const use& each : wanted.uses) {
    reduces = reduces || each.how == mode::reduce;
    if (each.how == mode::scratch) destroy_private(*create_scratch(each, wanted.name.where).release());
  }
  if (reduces) planner_.check(wanted.uses, wanted.name);
}

std::unique_ptr<data> engine::create_scratch(const use& wanted, std::source_location where) {
  const auto* shape = static_cast<const scratch_shape*>(wanted.details);
  std::unique_ptr<data> memory =
      shape == nullptr
          ? create_like(*wanted.target)
          : create_private({label("scratch", where), shape->element_bytes, {shape->extents, shape->rank}});
  memory->scratch = true;
  return memory;
}

linked_node engine::link_unchecked(const submission& wanted, std::uint8_t processors) try {
  thread_state& me = threads_.mine();
  node& fresh = build(me, wanted, processors, nullptr);
  const std::uint64_t hold = detail::link(fresh, me.cache, {}, true).hold;
  admission_.request(fresh);
  return {fresh, hold};
} catch (const std::bad_alloc&) {
  out_of_memory();
}

task engine::launch(thread_state& me, linked_node linked) try {
  node& fresh = linked.self;
  const task_ref self = ref_to(fresh);
  if (!fresh.uncounted) me.count_submitted(fresh.type->transfer);
  if (is_programs(fresh)) me.tasks.submitted.add();
  if (trace_) [[unlikely]]
    trace_->submitted(fresh);
  if (fresh.has_team) scheduler_.joined(*fresh.workers());
  const bool plain = fresh.is_plain();
  const readiness state = linked.hold == 0 ? readiness::ready : unblock(fresh, linked.hold);
  if (state == readiness::ready && plain) {
    me.count_ready(fresh);
    scheduler_.cpus().push(me, fresh);
  } else if (state != readiness::blocked) {
    let_go(me, fresh, state);
  }
  return task_of(self);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

task engine::launch(linked_node linked) { return launch(threads_.mine(), linked); }

task engine::submit(const submission& wanted) {
  const std::uint8_t processors = bodies_of(*wanted.type) & processors_;
  if (processors == 0 && !wanted.type->internal) [[unlikely]]
    refuse(wanted);
  if (running_task* body = running_task::current()) [[unlikely]] {
    if (const std::optional<task> submitted = subtasks_.submit(*body, wanted, processors)) return *submitted;
  }
  thread_state& me = threads_.mine();
  return launch(me, link(me, wanted, processors));
}

}  // namespace sidus::detail
