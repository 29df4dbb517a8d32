#include "plan/plan_session.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

using standing = partition_state::standing;

struct fence_operation {
  static constexpr bool only_orders = true;
  static bool start(engine& /*runtime*/, node& /*self*/, const failure_ptr& /*failed_input*/) { return true; }

  /// Set if it changes the standing of a view.
  std::optional<standing> before;
};

/// Its node names the parent, and then the children. What it has gathered on one side is thereby on the
/// other.
struct switch_operation {
  bool start(engine& runtime, node& self, failure_ptr failed_input) const {
    for (const node_access access : failed_input ? self.accesses() : std::span<node_access>()) {
      // A value that could not come home must not land on the other side's later.
      if ((data_of(access).status.load() & data::on_host) == 0)
        coherence::mark_failed(data_of(access), failed_input);
    }
    for (const node_access access : opens ? self.accesses().subspan(1) : self.accesses().first(1)) {
      data& target = data_of(access);
      try {
        if (!failed_input) runtime.values().claim_host(target);
      } catch (const error& no_room) {
        failed_input = runtime.failures().add(located(target.where, no_room.what()));
      }
      if (failed_input) coherence::mark_failed(target, failed_input);
    }
    return true;
  }

  bool opens;
};

bool needs_planner(const data& target) {
  const handle_plan* plan = target.plan.get();
  return plan != nullptr && (plan->member_of != nullptr || plan->orphaned || plan->commuting ||
                             plan->reducing || !plan->views.empty());
}

std::vector<use> family_of(data& parent, mode how, const partition_state* view, mode for_children) {
  std::vector<use> uses{{&parent, how}};
  if (view == nullptr) return uses;
  for (data* child : view->children) uses.push_back({child, for_children});
  return uses;
}

box whole_of(const data& target) {
  box all;
  std::copy_n(target.shape.extents(), target.shape.rank(), all.last.begin());
  return all;
}

/// Holes that cover everything are the same as no value at all.
void set_holes(data& target, std::vector<box> holes) {
  std::size_t bytes = 0;
  for (const box& hole : holes) {
    std::size_t covered = target.shape.element_bytes();
    for (std::size_t d = 0; d != target.shape.rank(); ++d) covered *= hole.last[d] - hole.first[d];
    bytes += covered;
  }
  target.has_value = holes.empty();
  target.plan->holes = bytes != target.bytes() ? std::move(holes) : std::vector<box>();
}

}  // namespace

std::optional<standing> standing_before(node& blocked) {
  if (blocked.type == &type_of_operation<fence_operation>)
    return operation_of<fence_operation>(blocked).before;
  if (blocked.type != &type_of_operation<switch_operation>) return std::nullopt;
  return operation_of<switch_operation>(blocked).opens ? standing::closed : standing::writing;
}

planner::session::~session() {
  for (data* target : plans_.marked_) {
    if (!needs_planner(*target)) set_planned(*target, false);
  }
  plans_.marked_.clear();
  held_.unlock();
  for (const linked_node each : linked_) plans_.runtime_.launch(each);
}

void planner::session::mark(data& target) try {
  if (!target.planned) set_planned(target, true);
  plans_.marked_.push_back(&target);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void planner::session::admit(data& target, std::string_view user, std::source_location where) {
  mark(target);
  if (target.plan && target.plan->orphaned) {
    misuse(where,
           fmt::format("\"{}\" was given \"{}\", a child of a handle that has ended", user, target.name));
  }
}

handle_plan& planner::session::plan_of(data& target) {
  if (!target.plan) target.plan = std::make_shared<handle_plan>();
  return *target.plan;
}

template <class Operation>
void planner::session::add(Operation operation, const std::vector<use>& uses) {
  // Being ordered as a writer gives a handle no value.
  std::vector<data*> valueless;
  for (const use& each : uses) {
    if (!each.target->has_value) valueless.push_back(each.target);
  }
  linked_.push_back(plans_.runtime_.link_unchecked(
      {label("regroup", uses.front().target->where), &type_of_operation<Operation>, &operation, uses, 0}, 0));
  for (data* target : valueless) target->has_value = false;
}

void planner::session::join(data& target, mode how, const partition_state* view, mode for_children) {
  add(fence_operation{view != nullptr ? std::optional(view->state) : std::nullopt},
      family_of(target, how, view, for_children));
}

void planner::session::clear_way(data& target, mode how, const reduction_rule* rule) try {
  const handle_plan* plan = target.plan.get();
  if (plan == nullptr ||
      (how == mode::commute ? plan->commuting : plan->reducing && &plan->reducing->rule() == rule))
    return;
  expose(target, how != mode::read);
  make_way(target, how <= mode::read_write ? how : mode::read_write);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

node_access planner::session::enter(data& target, mode how, const reduction_rule* rule) try {
  if (how == mode::commute && !std::exchange(plan_of(target).commuting, true) && !target.readers.empty())
    join(target, mode::write);
  if (how != mode::reduce) return {&target, how};
  std::unique_ptr<reduction_group>& group = plan_of(target).reducing;
  if (!group) {
    group = std::make_unique<reduction_group>(plans_.runtime_, target, *rule);
    plans_.runtime_.values().outdated().add(target);
  }
  return group->next_contribution();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void planner::session::expose(data& target, bool writes) {
  partition_state* view = target.plan->member_of;
  if (view == nullptr || view->state >= (writes ? standing::writing : standing::reading)) return;
  expose(*view->parent, writes);
  make_way(*view->parent, writes ? mode::read_write : mode::read, view);
  open(*view, writes);
}

void planner::session::make_way(data& target, mode how, const partition_state* spared) {
  close_groups(target, how != mode::read);
  const auto& open_views = target.plan->open_views;
  if (how == mode::read && open_views.size() > 1) return;  // They are all open for reading.
  // Closing a view moves the last one to its index.
  for (std::size_t index = open_views.size(); index-- != 0;) {
    if (&open_views[index] != spared) give_back(open_views[index], how);
  }
}

void planner::session::close_groups(data& target, bool writes) {
  handle_plan& plan = *target.plan;
  if (plan.reducing) reduction_group::close(std::move(plan.reducing), target, linked_);
  // A writer waits for them all as it is. So does a group that begins next, by its join or its fold.
  if (std::exchange(plan.commuting, false) && !writes) join(target, mode::write);
}

void planner::session::open(partition_state& view, bool writes) {
  data& parent = *view.parent;
  if (view.state == standing::reading) {
    // A child's writer then waits for the parent's readers, but not for its siblings'.
    join(parent, mode::write, &view, mode::read);
  } else {
    const mode how = !parent.has_value && !is_patchy(parent) ? mode::write
                     : writes                                ? mode::read_write
                                                             : mode::read;
    add(switch_operation{true}, family_of(parent, how, &view, mode::write));
    hand_down_holes(view);
    parent.plan->open_views.insert(view);
  }
  view.state = writes ? standing::writing : standing::reading;
}

void planner::session::give_back(partition_state& view, mode how) {
  const bool closes = how != mode::read;
  if (view.state == standing::closed || (view.state == standing::reading && !closes)) return;
  for (data* child : view.children) make_way(*child, how);
  if (view.state == standing::reading) {
    join(*view.parent, mode::read, &view, mode::write);
  } else {
    std::vector<use> uses = family_of(*view.parent, mode::write, &view, mode::write);
    for (use& child : std::span(uses).subspan(1)) {
      if (child.target->has_value || is_patchy(*child.target)) child.how = how;
    }
    add(switch_operation{false}, uses);
    hand_up_holes(view);
  }
  view.state = closes ? standing::closed : standing::reading;
  if (closes) view.parent->plan->open_views.erase(view);
}

void planner::session::hand_down_holes(const partition_state& view) {
  const data& parent = *view.parent;
  for (data* child : view.children) {
    child->has_value = parent.has_value || is_patchy(parent);
    child->plan->holes.clear();
  }
  if (!is_patchy(parent) || view.is_opaque()) return;
  for (const box& hole : parent.plan->holes) {
    view.for_each_overlap(
        hole, [&](std::size_t child, const box& part) { view.children[child]->plan->holes.push_back(part); });
  }
  for (data* child : view.children) set_holes(*child, std::exchange(child->plan->holes, {}));
}

void planner::session::hand_up_holes(const partition_state& view) {
  if (view.is_opaque()) {
    view.parent->plan->holes.clear();
    view.parent->has_value = std::ranges::any_of(view.children, [](data* each) { return each->has_value; });
    return;
  }
  std::vector<box> holes;
  for (std::size_t index = 0; index != view.children.size(); ++index) {
    const data& child = *view.children[index];
    if (child.has_value || child.bytes() == 0) continue;
    if (!is_patchy(child)) holes.push_back(view.in_parent(index, whole_of(child)));
    for (const box& hole : child.plan->holes) holes.push_back(view.in_parent(index, hole));
  }
  set_holes(*view.parent, std::move(holes));
}

void planner::session::retire(partition_state& view) try {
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

void planner::session::dissolve(data& target) try {
  if (!target.plan) return;
  mark(target);
  // Nobody will see the value of memory that Sidus allocated.
  if (target.root == &target) make_way(target, target.borrowed ? mode::read_write : mode::write);
  while (!target.plan->views.empty()) retire(target.plan->views.back());
} catch (const std::bad_alloc&) {
  out_of_memory();
}

}  // namespace sidus::detail
