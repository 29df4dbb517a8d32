// From a submission to a node in the graph.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t name_limit = 255;

node& build_node(node_cache& cache, const submission& wanted, std::uint8_t processors, team* workers) {
  const task_type& type = *wanted.type;
  const std::size_t name_length = std::min(wanted.name.text.size(), name_limit);
  const std::size_t closure_offset = node::closure_offset(wanted.uses.size(), type);
  node& fresh = cache.take_node(closure_offset + type.closure_bytes + name_length +
                                (workers != nullptr ? sizeof(void*) : 0));
  char* closure = reinterpret_cast<char*>(&fresh) + closure_offset;
  try {
    type.move(closure, wanted.closure);
  } catch (...) {
    cache.give(fresh);
    throw;
  }
  fresh.type = &type;
  fresh.where = wanted.name.where;
  fresh.priority = wanted.priority;
  fresh.access_count = static_cast<std::uint32_t>(wanted.uses.size());
  fresh.name_length = static_cast<std::uint8_t>(name_length);
  fresh.processors = processors;
  fresh.place = memory_id::host;
  fresh.ahead = fresh.executed = fresh.failed = fresh.timed = fresh.uncounted = fresh.patient = false;
  fresh.involved = fresh.has_team = workers != nullptr;
  if (workers != nullptr) std::memcpy(closure + type.closure_bytes + name_length, &workers, sizeof(void*));
  for (node_access* next = fresh.accesses().data(); const use& each : wanted.uses) {
    ::new (next++) node_access(each.target, each.how);
  }
  std::copy_n(wanted.name.text.data(), name_length, closure + type.closure_bytes);
  return fresh;
}

[[noreturn]] void refuse_empty_value(node& fresh, node_cache& cache, const data& target) {
  const std::string text = fmt::format(
      "{} reads \"{}\", which has no value yet; write it first, or create it over memory that holds one",
      fresh.processors != 0 ? fmt::format("task \"{}\"", fresh.name()) : fresh.name(), target.name);
  const std::source_location where = fresh.where;
  if (fresh.type->destroy != nullptr) fresh.type->destroy(fresh.closure());
  cache.give(fresh);
  misuse(where, text);
}

}  // namespace

void engine::check_handle(const data* target, const label& user) const {
  if (target == nullptr)
    misuse(user.where, fmt::format("\"{}\" was given an empty or moved-from handle", user.text));
  if (target->owner.get() != this) {
    misuse(user.where,
           fmt::format("\"{}\" was given \"{}\", a handle of another runtime", user.text, target->name));
  }
}

linked_node engine::link(thread_state& me, const submission& wanted, std::uint8_t processors) {
  for (const use& each : wanted.uses) {
    if (each.target == nullptr || each.target->owner.get() != this) [[unlikely]] {
      check_handle(each.target, wanted.name);
    }
  }
  const bool chosen = wanted.workers.group != nullptr || wanted.workers.pinned;
  team* workers = chosen ? scheduler_.team_for(wanted, processors) : nullptr;
  node& fresh = build_node(me.cache, wanted, processors, workers);
  if (!scheduler_.allows_shortcut()) fresh.involved = true;
  if (wanted.uses.empty()) return {fresh, 0};
  const link_result linked = detail::link(fresh, me.cache);
  if (linked.lacks_value != nullptr) [[unlikely]] {
    refuse_empty_value(fresh, me.cache, static_cast<data&>(*linked.lacks_value));
  }
  return {fresh, linked.hold};
}

task engine::launch(thread_state& me, linked_node linked) {
  node& fresh = linked.self;
  const task_ref self = ref_to(fresh);
  if (!fresh.uncounted) me.count_submitted();
  if (fresh.has_team) scheduler_.joined(*fresh.workers());
  const bool plain = fresh.is_plain();
  const readiness state = linked.hold == 0 ? readiness::ready : unblock(fresh, linked.hold);
  if (state == readiness::ready && plain) {
    scheduler_.cpus().push(me, fresh);
  } else if (state != readiness::blocked) {
    let_go(me, fresh, state);
  }
  return door::make<task>(threads_.serial(), self.block, self.generation);
}

task engine::launch(linked_node linked) { return launch(threads_.mine(), linked); }

task engine::submit(const submission& wanted) {
  const std::uint8_t processors = bodies_of(*wanted.type) & processors_;
  if (processors == 0) [[unlikely]]
    refuse(wanted);
  thread_state& me = threads_.mine();
  return launch(me, link(me, wanted, processors));
}

}  // namespace sidus::detail
