#include "plan/planner.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"
#include "plan/holes.hpp"
#include "plan/tiling.hpp"

namespace sidus::detail {
namespace {

using standing = partition_state::standing;
using action = plan_step::action;

bool needs_planner(const data& target) {
  const handle_plan* plan = target.plan.get();
  return plan != nullptr && (plan->member_of != nullptr || plan->orphaned || plan->commuting ||
                             plan->reducing || !plan->views.empty());
}

/// A step that changes the standing of a view.
plan_step step_on(const partition_state& view, action what, mode for_parent, mode for_children) {
  plan_step step{what, {{view.parent, for_parent}}, view.parent->where, view.state, view.tiles};
  for (data* child : view.children) step.uses.push_back({child, for_children});
  return step;
}

/// A step on the children of two views.
plan_step step_between(const partition_state& left, const partition_state& view, action what, mode for_left,
                       mode for_children) {
  plan_step step{what, {}, view.parent->where, left.state, view.tiles, left.tiles};
  for (data* child : left.children) step.uses.push_back({child, for_left});
  for (data* child : view.children) step.uses.push_back({child, for_children});
  return step;
}

bool all_have_values(const partition_state& view) {
  return std::ranges::all_of(view.children, [](const data* child) { return child->has_value; });
}

/// Two views whose cells cross in very many boxes are quicker to copy through their parent.
bool cross_in_few_boxes(const tiling& left, const tiling& right) {
  constexpr std::size_t always_few = 256;
  constexpr std::size_t few_for_each_child = 8;
  return left.overlap_count(right) <=
         always_few + few_for_each_child * (left.child_count() + right.child_count());
}

}  // namespace

void refuse_empty_value(const label& reader, bool is_task, const data& target) {
  misuse(
      reader.where,
      fmt::format(
          "{} reads \"{}\", which has no value yet; write it first, or create it over memory that holds one",
          is_task ? fmt::format("task \"{}\"", reader.text) : std::string(reader.text), target.name));
}

void check_reducible(const data& target, std::source_location where) {
  if (target.object != nullptr && target.object->create == nullptr) {
    misuse(where,
           fmt::format("\"{}\" cannot be reduced, as its type has no default constructor", target.name));
  }
}

planner::~planner() {
  for (data* target : shared_.marked) {
    if (!needs_planner(*target)) set_planned(*target, false);
  }
  shared_.marked.clear();
}

void planner::check(std::span<const use> uses, const label& user, bool is_task) {
  merged_uses& merged = shared_.uses;
  merged.assign(uses, user);
  for (const merged_uses::entry& each : merged) mark_named(*each.target, user);
  merged.check_overlaps(user);
  for (const use& named : uses) {
    if (is_unordered(named.how)) continue;
    const merged_uses::entry& each = merged.entry_for(named);
    if (each.how == mode::write) continue;
    data& target = *each.target;
    clear_way(target, each.how, each.rule);
    if (each.rule == nullptr && !target.has_value) refuse_empty_value(user, is_task, target);
    if (each.rule == nullptr) continue;
    check_reducible(target, user.where);
    if (has_holes(target)) {
      misuse(
          user.where,
          fmt::format("\"{}\" reduces \"{}\", only part of which has a value; write the rest, or discard it",
                      user.text, target.name));
    }
  }
}

void planner::plan(std::span<const use> uses, const label& user, bool is_task,
                   std::span<node_access> accesses) {
  check(uses, user, is_task);
  // A pure write gives up values, so it is planned only once nothing can be refused.
  for (const merged_uses::entry& each : shared_.uses) {
    if (each.how == mode::write) clear_way(*each.target, mode::write);
  }
  for (merged_uses::entry& each : shared_.uses) each.stand_in = enter(*each.target, each.how, each.rule);
  for (std::size_t index = 0; index != uses.size(); ++index) {
    if (!is_unordered(uses[index].how)) accesses[index] = shared_.uses.entry_for(uses[index]).stand_in;
  }
}

void planner::make_readable(data& target) {
  mark(target);
  clear_way(target, mode::read);
}

void planner::make_readable(data& target, const label& user) {
  mark_named(target, user);
  clear_way(target, mode::read);
}

bool planner::has_value(data& target) {
  // Commuters read it, and clearing the way would keep the next one out of their group.
  if (target.plan && target.plan->commuting) return true;
  make_readable(target);
  return target.has_value;
}

void planner::discard(data& target, std::source_location where, bool frees) try {
  mark_named(target, label("discard", where));
  clear_way(target, mode::write);
  const bool shared =
      target.borrowed || target.root != &target || (target.plan && !target.plan->views.empty());
  sink_.add({frees && !shared ? action::free : action::discard, {{&target, mode::write}}, where});
  target.has_value = false;
  if (target.plan) target.plan->holes.clear();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void planner::attach(partition_state& view, data& parent, std::source_location where) try {
  mark_named(parent, label("partition", where));
  sink_.prepare_for_views(parent, where);
  plan_of(parent).views.insert(view);
  view.parent = &parent;
  if (sink_.has_devices()) view.tiles = tiling::of(parent, view.children);
  for (data* child : view.children) {
    child->slow_path = parent.root->slow_path;
    plan_of(*child).member_of = &view;
    mark(*child);
  }
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void planner::retire(partition_state& view) try {
  if (view.parent == nullptr) return;
  give_back(view, mode::read_write);
  for (data* child : view.children) {
    dissolve(*child);
    child->plan->member_of = nullptr;
    child->plan->orphaned = true;
  }
  mark(*view.parent);
  std::exchange(view.parent, nullptr)->plan->views.erase(view);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void planner::dissolve(data& target) try {
  if (!target.plan) return;
  mark(target);
  // What follows on such a handle is no writer, but a reader that takes the value home.
  if (target.home != memory_id::host) close_groups(target, false);
  // Nobody will see the value of memory that Sidus allocated.
  if (target.root == &target) make_way(target, target.leaves_value() ? mode::read_write : mode::write);
  while (!target.plan->views.empty()) retire(target.plan->views.back());
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void planner::mark(data& target) try {
  if (!target.planned) set_planned(target, true);
  shared_.marked.push_back(&target);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void planner::mark_named(data& target, const label& user) {
  mark(target);
  if (target.plan && target.plan->member_of != nullptr && target.plan->member_of->body != 0) {
    misuse(user.where,
           fmt::format("\"{}\" was given \"{}\", a piece of a body's view, which only that body's "
                       "children may use, and only as the body itself may",
                       user.text, target.name));
  }
  if (target.plan && target.plan->orphaned) {
    misuse(user.where, fmt::format("\"{}\" was given \"{}\", a child of a handle that has ended", user.text,
                                   target.name));
  }
}

void planner::fence_as_writer(data& target) {
  sink_.add({action::fence, {{&target, mode::write}}, target.where});
}

void planner::clear_way(data& target, mode how, const reduction_rule* rule) try {
  const handle_plan* plan = target.plan.get();
  if (plan == nullptr ||
      (how == mode::commute ? plan->commuting : plan->reducing && &plan->reducing->rule() == rule))
    return;
  expose(target, how != mode::read);
  make_way(target, how <= mode::read_write ? how : mode::read_write);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

node_access planner::enter(data& target, mode how, const reduction_rule* rule) try {
  if (how == mode::commute && !std::exchange(plan_of(target).commuting, true) && !target.readers.empty())
    fence_as_writer(target);
  if (how != mode::reduce) return {&target, how};
  std::unique_ptr<open_reduction>& group = plan_of(target).reducing;
  if (!group) group = sink_.begin_reduction(target, *rule);
  return sink_.contribute(*group);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void planner::expose(data& target, bool writes) {
  partition_state* view = target.plan->member_of;
  if (view == nullptr || view->state >= (writes ? standing::writing : standing::reading)) return;
  expose(*view->parent, writes);
  if (writes && change_directly(*view)) return;
  make_way(*view->parent, writes ? mode::read_write : mode::read, view);
  open(*view, writes);
}

void planner::make_way(data& target, mode how, const partition_state* spared) {
  close_groups(target, how != mode::read);
  const auto& open_views = target.plan->open_views;
  if (how == mode::read && open_views.size() > 1) return;  // They are all open for reading.
  // Closing a view moves the last one to its index.
  for (std::size_t index = open_views.size(); index-- != 0;) {
    if (&open_views[index] != spared) give_back(open_views[index], how);
  }
}

void planner::close_groups(data& target, bool writes) {
  handle_plan& plan = *target.plan;
  if (plan.reducing) {
    sink_.end_reduction(std::move(plan.reducing), target);
    target.has_value = true;
  }
  // A writer waits for them all as it is. So does a group that begins next, by its fence or its fold.
  // A change of view may only read, though it is planned for a writer.
  const bool may_change_view = sink_.has_devices() && (plan.member_of != nullptr || !plan.views.empty());
  if (std::exchange(plan.commuting, false) && (!writes || may_change_view)) fence_as_writer(target);
}

bool planner::copies_regions(const partition_state& view) const {
  const auto is_in_own_buffers = [](const data* member) { return member->interface->manages_devices; };
  return view.tiles && sink_.has_devices_for(*view.parent) && !is_in_own_buffers(view.parent) &&
         std::ranges::none_of(view.children, is_in_own_buffers);
}

bool planner::change_directly(partition_state& view) {
  auto& open_views = view.parent->plan->open_views;
  if (open_views.size() != 1 || open_views.back().state != standing::writing) return false;
  partition_state& left = open_views.back();
  if (!copies_regions(left) || !copies_regions(view) || !cross_in_few_boxes(*left.tiles, *view.tiles))
    return false;
  for (data* child : left.children) make_way(*child, mode::read_write);
  if (!all_have_values(left)) return false;

  sink_.add(step_between(left, view, action::change_view, mode::read, mode::write));
  left.state = standing::reading;
  sink_.add(step_between(left, view, action::fence, mode::write, mode::read));
  hand_up_holes(left);
  hand_down_holes(view);
  left.state = standing::closed;
  view.state = standing::writing;
  open_views.erase(left);
  open_views.insert(view);
  return true;
}

void planner::open(partition_state& view, bool writes) {
  data& parent = *view.parent;
  if (view.state == standing::closed) {
    const bool is_empty = !parent.has_value && !has_holes(parent);
    const bool by_regions = !has_holes(parent) && copies_regions(view);
    const action what = !by_regions ? action::open_view : is_empty ? action::fence : action::change_view;
    const mode how = is_empty ? mode::write : writes && !by_regions ? mode::read_write : mode::read;
    sink_.add(step_on(view, what, how, mode::write));
    hand_down_holes(view);
    parent.plan->open_views.insert(view);
    view.state = writes && how != mode::read ? standing::writing : standing::reading;
  }
  if (!writes || view.state == standing::writing) return;
  // A child's writer then waits for the parent's readers, but not for its siblings'.
  sink_.add(step_on(view, action::fence, mode::write, mode::read));
  view.state = standing::writing;
}

void planner::give_back(partition_state& view, mode how) {
  const bool closes = how != mode::read;
  if (view.state == standing::closed || (view.state == standing::reading && !closes)) return;
  for (data* child : view.children) make_way(*child, how);
  if (view.state == standing::writing) gather_children(view, how);
  if (!closes) return;
  if (view.state == standing::reading) sink_.add(step_on(view, action::fence, mode::read, mode::write));
  view.state = standing::closed;
  view.parent->plan->open_views.erase(view);
}

void planner::gather_children(partition_state& view, mode how) {
  const bool by_regions = copies_regions(view) && (how == mode::write || all_have_values(view));
  const action what = !by_regions          ? action::close_view
                      : how == mode::write ? action::fence
                                           : action::change_view;
  if (what == action::change_view) how = mode::read;
  plan_step step = step_on(view, what, mode::write, mode::write);
  for (use& child : std::span(step.uses).subspan(1)) {
    if (child.target->has_value || has_holes(*child.target)) child.how = how;
  }
  sink_.add(step);
  hand_up_holes(view);
  view.state = how == mode::read ? standing::reading : standing::closed;
}

}  // namespace sidus::detail
