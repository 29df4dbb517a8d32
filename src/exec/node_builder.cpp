#include "exec/node_builder.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "base/diagnostics.hpp"
#include "exec/admission.hpp"
#include "exec/task_meter.hpp"
#include "graph/submitter.hpp"
#include "sched/running_task.hpp"

namespace sidus::detail {

node_builder::node_builder(thread_registry& threads, admission& memory, const settings& wanted,
                           bool allows_shortcut)
    : threads_(threads),
      admission_(memory),
      allows_shortcut_(allows_shortcut),
      probes_tasks_(wanted.check.value_or(false) || wanted.shuffle.value_or(0) != 0),
      shuffler_(wanted.shuffle.value_or(0)) {}

node& node_builder::build(thread_state& me, const submission& wanted, std::uint8_t processors,
                          team* workers) {
  constexpr std::size_t name_limit = 255;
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
  bool slow_path = workers != nullptr || type.gated || !allows_shortcut_;
  for (node_access* next = fresh.accesses().data(); const use& each : wanted.uses) {
    ::new (next++) node_access(each.target, each.how);
    slow_path |= !is_read_or_write(each.how) || each.target->slow_path;
  }
  // The flags are worked out first, so that those which share a word are stored together.
  const bool gated = type.gated;
  const bool has_epilogue = type.callback != nullptr || type.destroy != nullptr;
  const bool never_ahead = type.kind == node_kind::hint ||
                           (gated && !static_cast<const operation_type&>(type).gate->allows_run_ahead);
  const auto access_count = static_cast<std::uint32_t>(wanted.uses.size());
  const running_task* submitter = running_task::current();
  fresh.depth = submitter != nullptr ? (submitter->task.depth % node::most_depth + 1) & node::most_depth : 0;
  fresh.type = &type;
  fresh.where = wanted.name.where;
  fresh.priority = wanted.priority;
  fresh.access_count = access_count & node::most_accesses;
  fresh.names_submitter = names_submitter;
  fresh.has_team = workers != nullptr;
  fresh.never_ahead = never_ahead;
  fresh.name_length = static_cast<std::uint8_t>(name_length);
  fresh.processors = processors;
  fresh.place = memory_id::host;
  fresh.ahead = fresh.executed = fresh.failed = fresh.timed = fresh.uncounted = false;
  fresh.slow_path = slow_path;
  fresh.gated = gated;
  fresh.has_epilogue = has_epilogue;
  if (probes_.load(std::memory_order_relaxed) != 0 && fresh.is_users()) [[unlikely]] {
    if (probes_tasks_ || count_meters(fresh) != 0) fresh.slow_path = true;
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

void node_builder::abandon(thread_state& me, node& built) noexcept {
  if (built.type->destroy != nullptr) built.type->destroy(built.closure());
  me.cache.give(built);
}

linked_node node_builder::link(const submission& wanted, std::uint8_t processors,
                               std::span<const task_ref> after) try {
  thread_state& me = threads_.mine();
  node& fresh = build(me, wanted, processors, nullptr);
  if (!after.empty()) fresh.never_ahead = true;
  const std::uint64_t hold = detail::link(fresh, me.cache, after, true).hold;
  admission_.request(fresh);
  return {fresh, hold};
} catch (const std::bad_alloc&) {
  out_of_memory();
}

}  // namespace sidus::detail
