#include "cluster/data_distributor.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "cluster/cluster_recording.hpp"

namespace sidus::detail {

std::int64_t data_distributor::reserve_ids(std::int64_t count) {
  const std::lock_guard held(submission_lock());
  return std::exchange(next_id_, next_id_ + count);
}

void data_distributor::give_owner(data& target, std::int64_t id, int owner, space_kind kind) {
  const std::lock_guard held(submission_lock());
  has_distributed_data_.store(true, std::memory_order_relaxed);
  target.extra = std::make_unique<membership>(parts_.home.shared_from_this(), kind, id,
                                              ownership(owner, parts_.port.rank()));
  if (owner == parts_.port.rank() && target.root == &target)
    parts_.home.copies.set_owned(membership_of(target).cached, target.bytes());
}

void data_distributor::give_tag(data& target, std::int64_t tag, int owner, std::source_location where) {
  const std::lock_guard held(submission_lock());
  data*& live = parts_.home.tags[tag];
  if (live != nullptr) {
    misuse(where, fmt::format("\"{}\" of rank {} cannot have tag {}, which \"{}\" of rank {} has",
                              target.name, owner, tag, live->name, parts_.home.owner_of(*live)));
  }
  give_owner(target, tag, owner, space_kind::tagged);
  membership_of(target).tag_holder = std::make_shared<char>();
  live = &target;
}

partition_parts data_distributor::partition(data* parent, std::span<const cut> cuts,
                                            std::source_location where) {
  const use what{parent, mode::read};
  const std::lock_guard held(submission_lock());
  std::vector<use> room;
  parent = families_.resolve({&what, 1}, label("partition", where), room, true).front().target;
  parts_.validator.check_distributed(std::array{use{parent}}, label("partition", where));
  if (!parts_.home.is_home_of(*parent))
    misuse(where, fmt::format("cannot partition \"{}\", a handle of another cluster", parent->name));
  membership& whole = membership_of(*parent);
  // Other ranks hold copies of single children, and need no room for the parent.
  const int keeper = parts_.home.owner_of(whole.kin != nullptr ? *whole.kin->root().current : *parent);
  partition_parts made = parts_.runtime.handles().partition(
      *parent, cuts, keeper == parts_.port.rank() || whole.is_replicated(), where);
  std::shared_ptr<lineage>& family = whole.rules.family;
  if (!family) {
    const bool occupied = whole.set_occupied(*parent, false);
    family = std::make_shared<lineage>();
    whole.set_occupied(*parent, occupied);
    if (whole.reducing) family->count(lineage::mark::reduction, 1);
  }
  const std::uint64_t view = family->new_view();
  for (const data_pointer& child : made.children) {
    give_owner(*child, reserve_ids(1), whole.rules.owner);
    membership_of(*child).tile = whole.tile;
    membership_of(*child).rules.family = std::make_shared<lineage>(family, view);
  }
  families_.add_view(*parent, cuts, made);
  return made;
}

void data_distributor::discard(std::span<const use> targets, std::source_location where) {
  const label user("discard", where);
  const std::lock_guard held(submission_lock());
  for (const use& each : targets) parts_.validator.check_distributed({&each, 1}, user);
  if (is_recorded(parts_.port, recorded_step::role::discard, user, targets,
                  [=, this](auto one) { discard(one, where); }))
    return;
  std::vector<use> room;
  for (const use& named : targets) {
    const use each = families_.resolve({&named, 1}, user, room).front();
    parts_.reductions.settle(*each.target);
    if (parts_.check.is_on()) parts_.check.log_access(user, *each.target, parts_.home.owner_of(*each.target));
    parts_.runtime.plans().discard(*each.target, where);
    membership_of(*each.target).has_value = false;
    parts_.copies.note_write(*each.target, parts_.home.owner_of(*each.target), user);
  }
}

void data_distributor::prefetch(std::span<const use> targets, std::optional<int> to,
                                std::source_location where) {
  const label user(to ? "prefetch" : "broadcast", where);
  parts_.runtime.pace().before_transfer();
  std::unique_lock held(submission_lock());
  parts_.validator.check_distributed(targets, user);
  if (to) parts_.port.require_rank(*to, "the destination of a prefetch", where);
  for (const use& each : targets)
    parts_.validator.require_members(*each.target, to.value_or(mpi::every_rank), user);
  if (is_recorded(parts_.port, recorded_step::role::other, user, targets,
                  [=, this](auto one) { prefetch(one, to, where); }))
    return;
  std::vector<use> room;
  targets = families_.resolve(targets, user, room);
  for (const use& each : targets) {
    if (parts_.check.is_on()) parts_.check.log_access(user, *each.target, to.value_or(mpi::every_rank));
    parts_.reductions.settle(*each.target);
    parts_.copies.bring(*each.target, to.value_or(mpi::every_rank), user);
  }
  held.unlock();
  parts_.port.poll_if_funneled();
}

void data_distributor::wont_use(std::span<const use> targets, std::source_location where) {
  const std::lock_guard held(submission_lock());
  const label user("wont_use", where);
  parts_.validator.check_distributed(targets, user);
  if (is_recorded(parts_.port, recorded_step::role::hint, user, targets,
                  [=, this](auto one) { wont_use(one, where); }))
    return;
  std::vector<use> room;
  targets = families_.resolve(targets, user, room, true);
  for (const use& each : targets) {
    parts_.reductions.settle(*each.target);
    parts_.runtime.own_tasks().wont_use(*each.target, where);
    membership& shared = membership_of(*each.target);
    shared.home->copies.evict_first(shared.cached);
  }
}

void data_distributor::flush(std::span<const use> targets, std::source_location where) {
  const std::lock_guard held(submission_lock());
  const label user("flush", where);
  parts_.validator.check_movable(targets, user);
  if (is_recorded(parts_.port, recorded_step::role::hint, user, targets,
                  [=, this](auto one) { flush(one, where); }))
    return;
  std::vector<use> room;
  targets = families_.resolve(targets, user, room, true);
  for (const use& each : targets) {
    parts_.reductions.settle(*each.target);
    membership_of(*each.target).rules.forget_copies();
    parts_.copies.shed(*each.target);
  }
}

void data_distributor::flush_all(std::source_location where) {
  parts_.port.require_open(where);
  const label user("flush", where);
  if (recording_state* const open = open_recording(parts_.port, user))
    return void(open->add_action(recorded_step::role::hint, user, {}, [=, this] { flush_all(where); }));
  const std::lock_guard held(submission_lock());
  ++parts_.home.flushes;
  while (!parts_.home.occupied.empty()) parts_.copies.shed(**parts_.home.occupied.begin());
  while (!parts_.home.occupied_views.empty()) parts_.copies.shed(*parts_.home.occupied_views.begin()->second);
}

void data_distributor::migrate(std::span<const use> targets, int owner, std::source_location where) {
  const label user("migrate", where);
  std::unique_lock held(submission_lock());
  parts_.validator.check_movable(targets, user);
  for (const use& each : targets) {
    if (!parts_.port.has_rank(owner))
      parts_.port.require_rank(owner, fmt::format("the new owner of \"{}\"", each.target->name), where);
  }
  before_move(parts_.port, user);
  for (const use& each : targets) {
    data& target = *each.target;
    membership& shared = membership_of(target);
    if (shared.kin != nullptr) {
      families_.migrate(target, owner, where);
      continue;
    }
    ownership& rules = shared.current();
    if (rules.owner == owner) continue;
    parts_.reductions.settle(target);
    const bool has_copy = rules.copies().find_copy(owner) != nullptr;
    if (const std::optional<exchange> with = part_in_read(rules.owner, owner, rules.me); with && has_copy) {
      parts_.copies.reuse_copy(target, *with, user, 0, copy_use::takeover, nullptr);
    } else if (!has_copy) {
      families_.ship(target, rules.owner, owner, where);
    }
    if (parts_.port.rank() == owner || parts_.port.rank() == rules.owner)
      shared.set_occupied(target, parts_.port.rank() != owner);
    parts_.copies.shed(target);
    rules.owner = owner;
    parts_.home.copies.set_owned(shared.cached, parts_.port.rank() == owner ? target.bytes() : 0);
    if (shared.strayed) *shared.strayed = true;
    rules.forget_copies();
    shared.has_value = false;
  }
  held.unlock();
  parts_.port.poll_if_funneled();
}

std::string data_distributor::failure_of_root(const std::function<void()>& checks) const {
  try {
    checks();
  } catch (const error& mistake) {
    return parts_.runtime.failures().add(mistake.what())->message;
  }
  return {};
}

void data_distributor::exchange_with_root(use spread, data* local, int root, const label& user,
                                          const std::string& problem) {
  const bool scatters = writes(spread);
  std::unique_lock held(submission_lock());
  std::vector<use> room;
  data& target = *families_.resolve({&spread, 1}, user, room).front().target;
  const int owner = parts_.home.owner_of(target);
  if (parts_.check.is_on()) parts_.check.log_access(user, target, root);
  parts_.reductions.settle(target);
  if (!scatters && owner == parts_.port.rank()) parts_.copies.require_value(target, user);
  if (!problem.empty() && owner == parts_.port.rank()) {
    if (scatters) parts_.runtime.own_tasks().submit_failure(target, user, problem);
  } else if (!problem.empty()) {
    data& stand_in = *parts_.runtime.factory().create_like(target).release();
    if (scatters) parts_.runtime.own_tasks().submit_failure(stand_in, user, problem);
    parts_.transfers.post(target, {owner, scatters}, {.target = &stand_in}, user.where);
    parts_.runtime.flow().launch(parts_.runtime.factory().link_release(stand_in));
  } else if (owner == parts_.port.rank() && root == parts_.port.rank()) {
    copy_through([this](const submission& copy) { return parts_.runtime.submissions().submit(copy); },
                 scatters ? target : *local, scatters ? *local : target, user.where);
  } else if (root == parts_.port.rank()) {
    parts_.transfers.post(target, {owner, scatters}, {.target = local}, user.where);
  } else if (owner == parts_.port.rank()) {
    parts_.transfers.post(target, {root, !scatters}, {.target = &target}, user.where);
  }
  if (scatters) parts_.copies.note_write(target, owner, user);
  held.unlock();
  parts_.port.poll_if_funneled();
}

}  // namespace sidus::detail
