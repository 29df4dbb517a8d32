#include "plan/planner.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"
#include "plan/plan_session.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

struct discard_operation {
  static constexpr bool drops_value = true;

  bool start(engine& runtime, node& self, const failure_ptr& /*failed_input*/) const {
    data& target = data_of(self.accesses().front());
    frees ? runtime.values().free_buffers(target) : runtime.values().forget(target);
    return true;
  }

  bool frees;
};

unsigned plain_bits(mode how) { return static_cast<unsigned>(how) & static_cast<unsigned>(mode::read_write); }

bool is_busy_down_from(data& target, bool writes, const partition_state* spared) {
  const std::vector<task_ref> earlier = current_group(target);
  // The writer comes last, and is all that a reader waits for. Commuters are listed as readers.
  const bool all = writes || (target.plan && target.plan->commuting);
  if (!std::all_of(all ? earlier.begin() : earlier.end() - 1, earlier.end(), is_released)) return true;
  return target.plan && std::ranges::any_of(target.plan->open_views, [&](const partition_state* view) {
           return view != spared && std::ranges::any_of(view->children, [&](data* child) {
                    return is_busy_down_from(*child, writes, nullptr);
                  });
         });
}

void add_accesses_down_from(data& target, bool writes, const partition_state* spared,
                            std::vector<task_ref>& found) {
  const std::vector<task_ref> earlier = current_group(target);
  const bool all = writes || (target.plan && target.plan->commuting);
  found.insert(found.end(), all ? earlier.begin() : earlier.end() - 1, earlier.end());
  if (!target.plan) return;
  for (const partition_state* view : target.plan->open_views) {
    if (view == spared) continue;
    for (data* child : view->children) add_accesses_down_from(*child, writes, nullptr, found);
  }
}

}  // namespace

void planner::merge(std::span<const use> uses, const label& user) {
  entries_.clear();
  for (const use& each : uses) {
    if (is_unordered(each.how)) continue;
    entries_.push_back(
        {each.target, each.how, static_cast<const reduction_rule*>(each.details), {nullptr, mode{}}});
  }
  std::ranges::sort(entries_, {}, &entry::target);
  auto end = entries_.begin();
  for (const entry& next : entries_) {
    if (end == entries_.begin() || end[-1].target != next.target) {
      *end++ = next;
    } else if (end[-1].rule != next.rule) {
      misuse(user.where, fmt::format("task \"{}\" reduces \"{}\", and may not also use it in another way",
                                     user.text, next.target->name));
    } else if (end[-1].how != next.how) {
      end[-1].how = static_cast<mode>(plain_bits(end[-1].how) | plain_bits(next.how));
    }
  }
  entries_.erase(end, entries_.end());
}

void planner::check_overlaps(const label& user) const {
  struct claim {
    const data* on;
    /// Null for the handle itself.
    const partition_state* through;
    const entry* by;
  };
  std::vector<claim> claims;
  for (const entry& each : entries_) {
    if (!each.target->plan || entries_.size() == 1) continue;
    if (!each.target->plan->views.empty()) claims.push_back({each.target, nullptr, &each});
    for (const partition_state* view = each.target->plan->member_of; view != nullptr;
         view = view->parent->plan->member_of) {
      claims.push_back({view->parent, view, &each});
    }
  }
  // For each handle, a writer comes first if there is one.
  std::ranges::sort(claims, {},
                    [](const claim& each) { return std::pair(each.on, each.by->how == mode::read); });
  for (const claim* first = nullptr; const claim& next : claims) {
    if (first == nullptr || first->on != next.on) first = &next;
    if (first->by->how == mode::read || first->through == next.through) continue;
    misuse(user.where,
           fmt::format("\"{}\" writes \"{}\" and also uses \"{}\", which is another view of \"{}\"",
                       user.text, first->by->target->name, next.by->target->name, next.on->name));
  }
}

planner::entry& planner::entry_for(const use& named) {
  return *std::ranges::lower_bound(entries_, named.target, {}, &entry::target);
}

void planner::check(session& turn, std::span<const use> uses, const label& user, bool is_task) {
  merge(uses, user);
  for (const entry& each : entries_) turn.admit(*each.target, user.text, user.where);
  check_overlaps(user);
  for (const use& named : uses) {
    if (is_unordered(named.how) || entry_for(named).how == mode::write) continue;
    const entry& each = entry_for(named);
    data& target = *each.target;
    turn.clear_way(target, each.how, each.rule);
    if (each.rule == nullptr && !target.has_value) refuse_empty_value(user, is_task, target);
    if (each.rule == nullptr) continue;
    check_reducible(target, user.where);
    if (session::is_patchy(target)) {
      misuse(
          user.where,
          fmt::format("\"{}\" reduces \"{}\", only part of which has a value; write the rest, or discard it",
                      user.text, target.name));
    }
  }
}

void planner::check(std::span<const use> uses, const label& user) {
  session turn(*this);
  check(turn, uses, user, false);
}

std::uint64_t planner::link(node& fresh, std::span<const use> uses, std::span<const task_ref> after) {
  session turn(*this);
  check(turn, uses, label(fresh.name(), fresh.where), !fresh.type->internal);
  for (entry& each : entries_) {
    if (each.how == mode::write) turn.clear_way(*each.target, mode::write);
  }
  for (entry& each : entries_) each.stand_in = turn.enter(*each.target, each.how, each.rule);
  for (std::size_t index = 0; index != uses.size(); ++index) {
    if (is_unordered(uses[index].how)) continue;
    fresh.accesses()[index] = entry_for(uses[index]).stand_in;
  }
  const std::uint64_t hold = detail::link(fresh, runtime_.mine().cache, after, true).hold;
  runtime_.admissions().request(fresh);  // Before the folds that end its copies.
  for (const entry& each : entries_) {
    if (each.rule != nullptr) each.target->plan->reducing->fold_complete_pairs(turn.linked());
  }
  return hold;
}

std::optional<linked_node> planner::link_hint(const submission& wanted, std::uint8_t processors) {
  session turn(*this);
  data& target = *wanted.uses.front().target;
  turn.admit(target, wanted.name.text, wanted.name.where);
  turn.clear_way(target, mode::read);
  if (!target.has_value) return std::nullopt;
  return runtime_.link_unchecked(wanted, processors);
}

void planner::discard(data& target, std::source_location where, bool frees) try {
  session turn(*this);
  turn.admit(target, "discard", where);
  turn.clear_way(target, mode::write);
  const bool shared =
      target.borrowed || target.root != &target || (target.plan && !target.plan->views.empty());
  discard_operation operation{frees && !shared};
  const use what{&target, mode::write};
  turn.linked().push_back(runtime_.link_unchecked(
      {label("discard", where), &type_of_operation<discard_operation>, &operation, {&what, 1}, 0}, 0));
  if (operation.frees) runtime_.admissions().frees(turn.linked().back().self, target);
  target.has_value = false;
  if (target.plan) target.plan->holes.clear();
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool planner::has_value(data& target) {
  session turn(*this);
  // Commuters read it, and clearing the way would keep the next one out of their group.
  if (target.plan && target.plan->commuting) return true;
  turn.mark(target);
  turn.clear_way(target, mode::read);
  return target.has_value;
}

bool planner::is_patchy(data& target) {
  session turn(*this);
  turn.mark(target);
  turn.clear_way(target, mode::read);
  return session::is_patchy(target);
}

bool planner::is_busy(data& target, bool writes) {
  const std::lock_guard held(lock_);
  return session::is_busy(target, writes);
}

bool planner::session::is_busy(data& target, bool writes) {
  if (is_busy_down_from(target, writes, nullptr)) return true;
  const auto wanted = writes ? partition_state::standing::writing : partition_state::standing::reading;
  for (const partition_state* view = target.plan ? target.plan->member_of : nullptr;
       view != nullptr && view->state < wanted; view = view->parent->plan->member_of) {
    if (is_busy_down_from(*view->parent, writes, view)) return true;
  }
  return false;
}

std::vector<task_ref> planner::pending_accesses(data& target, mode how) {
  const std::lock_guard held(lock_);
  std::vector<task_ref> found;
  // A contribution waits for nothing, and a commuter not for the others of its group.
  if (how == mode::reduce) return found;
  const bool writes = how != mode::read;
  if (how == mode::commute && target.plan && target.plan->commuting) return {current_group(target).back()};
  add_accesses_down_from(target, writes, nullptr, found);
  const auto wanted = writes ? partition_state::standing::writing : partition_state::standing::reading;
  for (const partition_state* view = target.plan ? target.plan->member_of : nullptr;
       view != nullptr && view->state < wanted; view = view->parent->plan->member_of)
    add_accesses_down_from(*view->parent, writes, view, found);
  return found;
}

void planner::settle(data& target, std::source_location where) {
  session turn(*this);
  turn.admit(target, "wait", where);
  turn.clear_way(target, mode::read);
}

partition_parts planner::partition(data& parent, std::span<const cut> cuts, bool aliases,
                                   std::source_location where) {
  partition_parts made;
  made.state.reset(new partition_state(parent, cuts, where));
  partition_state& view = *made.state;
  for (std::size_t index = 0; index != view.size(); ++index) {
    view.children.push_back(made.children.emplace_back(view.make_child(parent, index, aliases, where)).get());
  }
  if (aliases) attach(view, parent, where);
  return made;
}

void planner::attach(partition_state& view, data& parent, std::source_location where) try {
  session turn(*this);
  turn.admit(parent, "partition", where);
  // A switch then never fails for want of memory. While earlier tasks hold it, the switch waits for it
  // instead.
  if (!runtime_.admissions().is_crowded(parent.root->bytes()) &&
      !runtime_.admissions().reserve(*parent.root)) {
    misuse(where, fmt::format("cannot partition \"{}\": {}", parent.name, runtime_.values().no_room(parent)));
  }
  session::plan_of(parent).views.insert(view);
  view.parent = &parent;
  if (parent.root->paging) runtime_.values().note_partitioned(*parent.root);
  for (data* child : view.children) {
    child->slow_path = parent.root->slow_path;
    session::plan_of(*child).member_of = &view;
    turn.mark(*child);
  }
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void planner::retire(partition_state& view) { session(*this).retire(view); }

void planner::dissolve(std::span<data* const> targets) {
  session turn(*this);
  for (data* target : targets) turn.dissolve(*target);
}

}  // namespace sidus::detail
