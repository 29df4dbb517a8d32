#include "exec/graph_planner.hpp"

#include "plan/holes.hpp"
#include "plan/pending_accesses.hpp"

namespace sidus::detail {
namespace {

/// Where a node will want its values.
place_set places_of_node(const worker_inventory& workers, node& fresh) {
  if (fresh.processors == 0) return fresh.is(node_kind::event) ? every_place : only(memory_id::host);
  return places_of(workers, fresh.processors) & (fresh.has_team ? fresh.workers()->places : every_place);
}

}  // namespace

std::uint64_t graph_planner::link(node& fresh, std::span<const use> uses, std::span<const task_ref> after) {
  turn mine(*this);
  mine.sink.plan_for(places_of_node(parts_.workers, fresh), uses);
  mine.plan.plan(uses, label(fresh.name(), fresh.where), !fresh.type->is_internal(), fresh.accesses());
  const std::uint64_t hold = detail::link(fresh, parts_.threads.mine().cache, after, true).hold;
  parts_.memory.request(fresh);  // Before the folds that end its copies.
  for (const merged_uses::entry& each : state_.uses) {
    if (each.rule != nullptr) mine.sink.note_contribution(*each.target->plan->reducing);
  }
  return hold;
}

void graph_planner::check(std::span<const use> uses, const label& user) {
  turn(*this).plan.check(uses, user, false);
}

std::optional<linked_node> graph_planner::link_hint(const submission& wanted, std::uint8_t processors) {
  turn mine(*this);
  data& target = *wanted.uses.front().target;
  if (processors != 0) mine.sink.plan_for(places_of(parts_.workers, processors), wanted.uses);
  mine.plan.make_readable(target, wanted.name);
  if (!target.has_value) return std::nullopt;
  return parts_.builder.link(wanted, processors);
}

void graph_planner::settle(data& target, std::source_location where, bool for_host) {
  turn mine(*this);
  const use what{&target, mode::read};
  if (for_host) mine.sink.plan_for(only(memory_id::host), {&what, 1});
  mine.plan.make_readable(target, label("wait", where));
}

void graph_planner::discard(data& target, std::source_location where, bool frees) {
  turn(*this).plan.discard(target, where, frees);
}

bool graph_planner::has_value(data& target) { return turn(*this).plan.has_value(target); }

bool graph_planner::is_patchy(data& target) {
  turn mine(*this);
  mine.plan.make_readable(target);
  return has_holes(target);
}

bool graph_planner::is_busy(data& target, bool writes) {
  const std::lock_guard held(state_.lock);
  return detail::is_busy(target, writes);
}

std::vector<task_ref> graph_planner::pending_accesses(data& target, mode how) {
  const std::lock_guard held(state_.lock);
  return detail::pending_accesses(target, how);
}

void graph_planner::attach(partition_state& view, data& parent, std::source_location where) {
  turn(*this).plan.attach(view, parent, where);
}

void graph_planner::retire(partition_state& view) { turn(*this).plan.retire(view); }

void graph_planner::dissolve(std::span<data* const> targets) {
  turn mine(*this);
  for (data* target : targets) {
    mine.sink.plan_for(target->home == memory_id::host ? only(memory_id::host) : every_place);
    mine.plan.dissolve(*target);
  }
}

}  // namespace sidus::detail
