#include "cluster/family_mover.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

/// No write has this time, so the value of a stray that has it travels at the next change of place.
constexpr std::uint64_t never_synced = ~std::uint64_t{0};

ownership& rules_of(const family_member& member) { return membership_of(*member.current).rules; }
int keeper_of(family_member& member) { return rules_of(member.root()).owner; }

family_member& enrol(data& handle) {
  membership& shared = membership_of(handle);
  if (shared.kin == nullptr) {
    shared.own_kin = std::make_unique<family_member>(family_member{&handle, &handle});
    shared.kin = shared.own_kin.get();
  }
  return *shared.kin;
}

/// Visits all that overlaps a member: what lies below it, its ancestors, and their other views.
template <class Visit>
void for_each_overlapping(family_member& member, const Visit& visit) {
  member.for_each(visit);
  for (const family_member* at = &member; at->parent() != nullptr; at = at->parent()) {
    visit(*at->parent());
    for (const family_view* other : at->parent()->views) {
      if (other == at->view.get()) continue;
      for (family_member* child : other->children) child->for_each(visit);
    }
  }
}

/// Visits handles that have no views, and that together cover the member once.
template <class Visit>
void for_each_piece(family_member& member, const Visit& visit) {
  if (member.views.empty()) return visit(*member.current);
  for (family_member* child : member.views.front()->children) for_each_piece(*child, visit);
}

/// Notes that the two places of a stray have the same value now.
void note_sync(family_member& stray, bool is_away) {
  lineage& line = *rules_of(stray).family;
  if (std::exchange(stray.is_away, is_away) != is_away) line.count(lineage::mark::away, is_away ? 1 : -1);
  stray.synced_at = line.changed_at();
}

}  // namespace

void family_member::end() {
  for (family_view* each : std::exchange(views, {})) each->parent = nullptr;
  if (!view || view->children.empty()) return;
  if (view->parent != nullptr) std::erase(std::exchange(view->parent, nullptr)->views, view.get());
  for (family_member* child : std::exchange(view->children, {})) {
    if (child->current != child->name)
      membership_of(*std::exchange(child->current, child->name)).kin = nullptr;
  }
  const partition_parts ending = std::move(view->remade);
}

void family_mover::add_view(data& parent, std::span<const cut> cuts, const partition_parts& made) {
  const auto view = std::make_shared<family_view>(
      family_view{.cuts = {cuts.begin(), cuts.end()}, .parent = &enrol(parent), .state = made.state.get()});
  view->parent->views.push_back(view.get());
  if (const membership& whole = membership_of(parent); whole.strayed) partitioned_tiles_.insert(whole.id);
  for (const data_pointer& child : made.children) {
    family_member& member = *view->children.emplace_back(&enrol(*child));
    member.view = view;
    member.synced_at = never_synced;
  }
}

std::vector<std::size_t> family_mover::partitioned_tiles(const data& first, std::size_t count) const {
  return partitioned_tiles(membership_of(first).id, count);
}

std::vector<std::size_t> family_mover::partitioned_tiles(std::int64_t begin, std::size_t count) const {
  const std::lock_guard held(submission_lock());
  const auto end = partitioned_tiles_.lower_bound(begin + static_cast<std::int64_t>(count));
  std::vector<std::size_t> numbers;
  for (auto at = partitioned_tiles_.lower_bound(begin); at != end; ++at)
    numbers.push_back(static_cast<std::size_t>(*at - begin));
  return numbers;
}

std::span<const use> family_mover::resolve_each(std::span<const use> uses, const label& user,
                                                std::vector<use>& room, bool hints) {
  const std::lock_guard held(submission_lock());
  const auto kin_of = [&](const use& each) -> family_member* {
    if (each.how == mode::scratch) return nullptr;
    parts_.runtime.factory().check(each.target, user);
    return membership_of(*each.target).kin;
  };
  if (std::ranges::none_of(uses, kin_of)) return uses;
  room.assign(uses.begin(), uses.end());
  for (use& each : room) {
    family_member* const member = kin_of(each);
    if (member == nullptr) continue;
    each.target = member->current;
    if (hints || !member->root().may_have_strays) continue;
    parts_.validator.check_distributed({&each, 1}, user);
    if (!parts_.home.is_home_of(*each.target)) {
      misuse(user.where,
             fmt::format("\"{}\" was given \"{}\", a handle of another cluster, in which children "
                         "of its partitions have migrated",
                         user.text, each.target->name));
    }
    prepare(*member, static_cast<const reduction_rule*>(each.details), user.where);
  }
  return room;
}

void family_mover::prepare(family_member& member, const reduction_rule* continued,
                           std::source_location where) {
  parts_.reductions.settle(*member.current, continued);
  if (rules_of(member).family->overlapping(lineage::mark::away) != (member.is_away ? 1 : 0)) {
    for_each_overlapping(member, [&](family_member& other) {
      if (&other != &member) set_away(other, false, where);
    });
  }
  set_away(member, rules_of(member).owner != keeper_of(member), where);
}

void family_mover::set_away(family_member& stray, bool is_away, std::source_location where) {
  if (stray.is_away == is_away) return;
  const ownership& rules = rules_of(stray);
  const int keeper = keeper_of(stray);
  if (stray.synced_at != rules.family->changed_at())
    ship(*stray.current, is_away ? keeper : rules.owner, is_away ? rules.owner : keeper, where);
  note_sync(stray, is_away);
}

void family_mover::ship(data& target, int from, int to, std::source_location where) {
  if (parts_.port.rank() == to)
    return parts_.transfers.post(target, {from, false}, {.target = &target}, where);
  if (parts_.port.rank() != from) return;
  if (parts_.runtime.plans().has_value(target))
    return parts_.transfers.post(target, {to, true}, {.target = &target, .migrates = true}, where);
  const label name(target.name, where);
  data& token = parts_.transfers.make_token(name);
  const bool is_patchy = parts_.runtime.plans().is_patchy(target);
  if (is_patchy) {
    parts_.runtime.own_tasks().submit_failure(
        token, name,
        located(where,
                fmt::format("\"{}\" has to move to rank {}, but only part of it has a value; write the "
                            "rest first",
                            target.name, to)));
  }
  parts_.transfers.post(target, {to, true}, {.target = &token, .absent = !is_patchy}, where);
  parts_.runtime.flow().launch(parts_.runtime.factory().link_release(token));
}

void family_mover::set_owner(family_member& member, int owner) {
  data& target = *member.current;
  membership& shared = membership_of(target);
  const bool owned = shared.rules.owner == parts_.port.rank();
  if (owned || owner == parts_.port.rank()) shared.set_occupied(target, owner != parts_.port.rank());
  parts_.copies.shed(target);
  shared.rules.owner = membership_of(*member.name).rules.owner = owner;
  shared.rules.forget_copies();
  shared.has_value = false;
}

void family_mover::migrate(data& target, int owner, std::source_location where) {
  any_has_moved.store(true, std::memory_order_relaxed);
  family_member& member = *membership_of(target).kin;
  prepare(member, nullptr, where);
  if (!member.view) return move_root(member, owner, where);

  const int from = rules_of(member).owner;
  const int keeper = keeper_of(member);
  member.root().may_have_strays = true;
  if (from != owner) {
    ship(*member.current, from, owner, where);
    note_sync(member, owner != keeper);
    if (from != keeper && owner != keeper) member.synced_at = never_synced;
  }
  member.for_each([&](family_member& each) {
    if (rules_of(each).owner == owner) return;
    set_owner(each, owner);
    if (&each != &member) each.synced_at = never_synced;
  });
}

void family_mover::move_root(family_member& root, int owner, std::source_location where) {
  data& whole = *root.current;
  const int from = rules_of(root).owner;
  const bool gives = from != owner && parts_.port.rank() == from;
  const bool takes = from != owner && parts_.port.rank() == owner;
  const auto ship_pieces = [&] {
    for_each_piece(root, [&](data& piece) { ship(piece, from, owner, where); });
  };
  if (gives) ship_pieces();
  root.for_each([&](family_member& each) {
    // What the new keeper has of a child is in a buffer that is about to be replaced.
    if (takes && &each != &root) {
      membership_of(*each.current).set_occupied(*each.current, true);
      parts_.copies.shed(*each.current);
    }
    if (&each != &root) set_owner(each, owner);
  });
  if (gives || takes) {
    parts_.runtime.plans().discard(whole, where);
    remake_views(root, takes, where);
  }
  if (from != owner) set_owner(root, owner);
  if (takes) ship_pieces();
  root.may_have_strays = false;
  membership& shared = membership_of(whole);
  parts_.home.copies.set_owned(shared.cached, parts_.port.rank() == owner ? whole.bytes() : 0);
  if (shared.strayed && from != owner) *shared.strayed = true;
}

void family_mover::remake_views(family_member& parent, bool aliases, std::source_location where) {
  for (family_view* view : parent.views) {
    parts_.runtime.plans().retire(*view->state);
    partition_parts made = parts_.runtime.handles().partition(*parent.current, view->cuts, aliases, where);
    for (std::size_t index = 0; index != view->children.size(); ++index) {
      family_member& child = *view->children[index];
      membership& old = membership_of(*child.current);
      auto fresh = std::make_unique<membership>(old.home, old.kind, old.id, old.rules);
      fresh->counts = std::move(old.counts);
      fresh->tile = old.tile;
      fresh->kin = &child;
      made.children[index]->extra = std::move(fresh);
      time_meter& meter = made.children[index]->meter;
      meter.watchers = child.current->meter.watchers.load();
      meter.cpu_ns = child.current->meter.cpu_ns.load();
      meter.device_ns = child.current->meter.device_ns.load();
      // Ending the old handle must not end the child.
      if (child.current != child.name) {
        old.rules.family = nullptr;
        old.kin = nullptr;
      }
      child.current = made.children[index].get();
      remake_views(child, aliases, where);
    }
    view->state = made.state.get();
    const partition_parts ending = std::exchange(view->remade, std::move(made));
  }
}

void family_mover::before_release(data& target) {
  if (const membership& ending = membership_of(target); ending.strayed) partitioned_tiles_.erase(ending.id);
  family_member* const member = membership_of(target).own_kin.get();
  if (member == nullptr || (member->view && member->parent() == nullptr) || !member->root().may_have_strays)
    return;
  const auto recall = [&](family_member& ending) {
    parts_.reductions.settle_within(*ending.current);
    ending.for_each([&](family_member& each) { set_away(each, false, target.where); });
  };
  if (!member->view) return recall(*member);
  for (family_member* sibling : member->view->children) recall(*sibling);
}

}  // namespace sidus::detail
