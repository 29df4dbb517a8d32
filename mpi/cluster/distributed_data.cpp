// Distributed handles: their names, views, copies and moves.

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "cluster/cluster_state.hpp"

namespace sidus::detail {

void membership::before_release(data& target) noexcept {
  const std::lock_guard held(submission_lock());
  if (const auto state = home->cluster.lock()) state->settle_within(target);
  set_occupied(target, false);
  if (std::exchange(is_listed, false)) home->copied_tiles.erase(&target);
  if (rules.family) rules.family->end();
  home->copies.set_owned(cached, 0);
  if (std::exchange(tag_holder, nullptr)) home->tags.erase(id);
}

std::int64_t cluster_state::reserve_ids(std::int64_t count) {
  const std::lock_guard held(submission_lock());
  return std::exchange(next_id_, next_id_ + count);
}

void cluster_state::give_owner(data& target, std::int64_t id, int owner, space_kind kind) {
  const std::lock_guard held(submission_lock());
  home_->cluster = weak_from_this();
  has_distributed_data_.store(true, std::memory_order_relaxed);
  target.extra = std::make_unique<membership>(home_, kind, id, ownership(owner, rank_));
  if (owner == rank_ && target.root == &target)
    home_->copies.set_owned(membership_of(target).cached, target.bytes());
}

void cluster_state::give_tag(data& target, std::int64_t tag, int owner, std::source_location where) {
  const std::lock_guard held(submission_lock());
  data*& live = home_->tags[tag];
  if (live != nullptr) {
    misuse(where, fmt::format("\"{}\" of rank {} cannot have tag {}, which \"{}\" of rank {} has",
                              target.name, owner, tag, live->name, owner_here(*live)));
  }
  give_owner(target, tag, owner, space_kind::tagged);
  membership_of(target).tag_holder = std::make_shared<char>();
  live = &target;
}

partition_parts cluster_state::partition(data* parent, std::span<const cut> cuts,
                                         std::source_location where) {
  const use what{parent, mode::read};
  const std::lock_guard held(submission_lock());
  check_distributed({&what, 1}, label("partition", where));
  if (!is_home(*parent))
    misuse(where, fmt::format("cannot partition \"{}\", a handle of another cluster", parent->name));
  membership& whole = membership_of(*parent);
  // Other ranks hold copies of single children, and need no room for the parent.
  partition_parts made =
      runtime_->plans().partition(*parent, cuts, whole.rules.owner == rank_ || whole.is_replicated(), where);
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
  return made;
}

void cluster_state::discard(std::span<const use> targets, std::source_location where) {
  const label user("discard", where);
  const std::lock_guard held(submission_lock());
  for (const use& each : targets) check_distributed({&each, 1}, user);
  for (const use& each : targets) {
    settle_reductions(*each.target);
    if (checks_) log_access(user, *each.target, owner_here(*each.target));
    runtime_->plans().discard(*each.target, where);
    membership_of(*each.target).has_value = false;
    note_write(*each.target, owner_here(*each.target), user);
  }
}

void cluster_state::prefetch(std::span<const use> targets, std::optional<int> to,
                             std::source_location where) {
  const label user(to ? "prefetch" : "broadcast", where);
  runtime_->keep_pace();
  std::unique_lock held(submission_lock());
  check_distributed(targets, user);
  if (to) require_rank(*to, "the destination of a prefetch", where);
  for (const use& each : targets) require_members(*each.target, to.value_or(mpi::every_rank), user);
  for (const use& each : targets) {
    if (checks_) log_access(user, *each.target, to.value_or(mpi::every_rank));
    settle_reductions(*each.target);
    bring(*each.target, to.value_or(mpi::every_rank), user);
  }
  held.unlock();
  poll_if_funneled();
}

void cluster_state::wont_use(std::span<const use> targets, std::source_location where) {
  const std::lock_guard held(submission_lock());
  check_distributed(targets, label("wont_use", where));
  for (const use& each : targets) {
    settle_reductions(*each.target);
    runtime_->wont_use(*each.target, where);
    membership& shared = membership_of(*each.target);
    shared.home->copies.evict_first(shared.cached);
  }
}

void cluster_state::flush(std::span<const use> targets, std::source_location where) {
  const std::lock_guard held(submission_lock());
  check_movable(targets, label("flush", where));
  for (const use& each : targets) {
    settle_reductions(*each.target);
    membership_of(*each.target).rules.forget_copies();
    shed(*each.target);
  }
}

void cluster_state::flush_all(std::source_location where) {
  require_open(where);
  const std::lock_guard held(submission_lock());
  ++home_->flushes;
  while (!home_->occupied.empty()) shed(**home_->occupied.begin());
  while (!home_->occupied_views.empty()) shed(*home_->occupied_views.begin()->second);
}

void cluster_state::migrate(std::span<const use> targets, int owner, std::source_location where) {
  const label user("migrate", where);
  std::unique_lock held(submission_lock());
  check_movable(targets, user);
  for (const use& each : targets) {
    if (!has_rank(owner))
      require_rank(owner, fmt::format("the new owner of \"{}\"", each.target->name), where);
    if (membership_of(*each.target).rules.family)
      misuse(where, fmt::format("cannot migrate \"{}\", which is a child or has been partitioned",
                                each.target->name));
  }
  for (const use& each : targets) {
    data& target = *each.target;
    membership& shared = membership_of(target);
    ownership& rules = shared.current();
    if (rules.owner == owner) continue;
    settle_reductions(target);
    const bool has_copy = std::ranges::count(rules.copies(), owner) != 0;
    if (const std::optional<exchange> with = rules.part_in_read(owner); with && has_copy) {
      reuse_copy(target, *with, user, 0, copy_use::takeover, nullptr);
    } else if (rank_ == owner && !has_copy) {
      post_inferred(target, {rules.owner, false}, {.target = &target}, where);
    } else if (rank_ == rules.owner && !has_copy && runtime_->plans().has_value(target)) {
      post_inferred(target, {owner, true}, {.target = &target, .migrates = true}, where);
    } else if (rank_ == rules.owner && !has_copy) {
      data& token = make_token(label(target.name, where));
      post_inferred(target, {owner, true}, {.target = &token, .absent = true}, where);
      runtime_->launch(runtime_->link_release(token));
    }
    if (rank_ == owner || rank_ == rules.owner) shared.set_occupied(target, rank_ != owner);
    shed(target);
    rules.owner = owner;
    home_->copies.set_owned(shared.cached, rank_ == owner ? target.bytes() : 0);
    if (shared.strayed) *shared.strayed = true;
    rules.forget_copies();
    shared.has_value = false;
  }
  held.unlock();
  poll_if_funneled();
}

std::string cluster_state::failure_of_root(const std::function<void()>& checks) const {
  try {
    checks();
  } catch (const error& mistake) {
    return runtime_->failures().add(mistake.what())->message;
  }
  return {};
}

void cluster_state::exchange_with_root(use spread, data* local, int root, const label& user,
                                       const std::string& problem) {
  data& target = *spread.target;
  const bool scatters = writes(spread);
  std::unique_lock held(submission_lock());
  const int owner = owner_here(target);
  if (checks_) log_access(user, target, root);
  settle_reductions(target);
  if (!scatters && owner == rank_) require_value(target, user);
  if (!problem.empty() && owner == rank_) {
    if (scatters) runtime_->submit_failure(target, user, problem);
  } else if (!problem.empty()) {
    data& stand_in = *runtime_->create_like(target).release();
    if (scatters) runtime_->submit_failure(stand_in, user, problem);
    post_inferred(target, {owner, scatters}, {.target = &stand_in}, user.where);
    runtime_->launch(runtime_->link_release(stand_in));
  } else if (owner == rank_ && root == rank_) {
    engine::copy_through([this](const submission& copy) { return runtime_->submit(copy); },
                         scatters ? target : *local, scatters ? *local : target, user.where);
  } else if (root == rank_) {
    post_inferred(target, {owner, scatters}, {.target = local}, user.where);
  } else if (owner == rank_) {
    post_inferred(target, {root, !scatters}, {.target = &target}, user.where);
  }
  if (scatters) note_write(target, owner, user);
  held.unlock();
  poll_if_funneled();
}

}  // namespace sidus::detail
