// Views, reductions and hints on distributed handles.

#include "cluster_state.hpp"

namespace sidus::detail {

void membership::before_release(data& target) noexcept {
  if (const auto state = cluster.lock()) state->before_release(target);
}

void cluster_state::before_release(data& target) {
  const std::lock_guard held(submitting_);
  // Ranks may get here at different points, so the reductions of handles that live on are left open.
  const auto& family = ownership_of(target).family;
  if (ownership_of(target).reducing) settle_reduction(target);
  if (!family) return;
  for (data* open : open_reductions_near(*family)) {
    if (family->contains(*ownership_of(*open).family)) settle_reduction(*open);
  }
  family->end();
}

partition_parts cluster_state::partition(data* parent, std::span<const cut> cuts,
                                         std::source_location where) {
  const use what{parent, mode::read};
  check_distributed({&what, 1}, label("partition", where));
  const std::lock_guard held(submitting_);
  ownership& whole = ownership_of(*parent);
  // Other ranks hold copies of single children, and need no room for the parent.
  partition_parts made = runtime_->plans().partition(*parent, cuts, whole.owner == rank_, where);
  if (!whole.family) {
    whole.family = std::make_shared<lineage>();
    if (whole.reducing) whole.family->count(lineage::mark::reduction, 1);
  }
  const std::uint64_t view = whole.family->new_view();
  for (const data_pointer& child : made.children) {
    give_owner(*child, reserve_ids(1), whole.owner);
    ownership_of(*child).family = std::make_shared<lineage>(whole.family, view);
  }
  return made;
}

void cluster_state::discard(std::span<const use> targets, std::source_location where) {
  for (const use& each : targets) check_distributed({&each, 1}, label("discard", where));
  const std::lock_guard held(submitting_);
  for (const use& each : targets) {
    ownership& shared = ownership_of(*each.target);
    settle_reductions(*each.target);
    runtime_->plans().discard(*each.target, where);
    note_write(*each.target, shared.owner, where);
    shared.has_value = false;
  }
}

void cluster_state::prefetch(std::span<const use> targets, int to, std::source_location where) {
  const label user("prefetch", where);
  check_distributed(targets, user);
  if (!has_rank(to)) refuse_rank(to, "the destination of a prefetch", where);
  {
    const std::lock_guard held(submitting_);
    for (const use& each : targets) {
      settle_reductions(*each.target);
      bring(*each.target, to, user);
    }
  }
  poll_if_funneled();
}

void cluster_state::wont_use(std::span<const use> targets, std::source_location where) {
  check_distributed(targets, label("wont_use", where));
  const std::lock_guard held(submitting_);
  for (const use& each : targets) {
    settle_reductions(*each.target);
    runtime_->wont_use(*each.target, where);
  }
}

void cluster_state::contribute(const use& access, int contributor, std::source_location where) {
  data& target = *access.target;
  ownership& shared = ownership_of(target);
  if (!shared.reducing) {
    shared.reducing = static_cast<const reduction_rule*>(access.details)->shared_from_this();
    reducing_.emplace(shared.id, &target);
    if (shared.family) shared.family->count(lineage::mark::reduction, 1);
    note_write(target, shared.owner, where);
  }
  const auto place = std::ranges::lower_bound(shared.contributors, contributor);
  if (contributor == shared.owner || (place != shared.contributors.end() && *place == contributor)) return;
  shared.contributors.insert(place, contributor);
  // That rank's copy becomes its part of the sum, which starts from the identity.
  if (contributor == rank_) runtime_->plans().discard(target, where);
}

void cluster_state::settle_reductions(data& target, const reduction_rule* continued) {
  const ownership& shared = ownership_of(target);
  if (shared.reducing) {
    // While it is open, none that overlaps it can be.
    if (shared.reducing.get() != continued) settle_reduction(target);
    return;
  }
  if (!shared.family) return;
  for (data* open : open_reductions_near(*shared.family)) settle_reduction(*open);
}

std::vector<data*> cluster_state::open_reductions_near(lineage& family) const {
  std::vector<data*> found;
  const auto count = static_cast<std::size_t>(family.overlapping(lineage::mark::reduction));
  for (auto each = reducing_.begin(); found.size() != count; ++each) {
    const auto& theirs = ownership_of(*each->second).family;
    if (theirs && theirs->overlaps(family)) found.push_back(each->second);
  }
  return found;
}

void cluster_state::settle_reductions() {
  const std::lock_guard held(submitting_);
  while (!reducing_.empty()) settle_reduction(*reducing_.begin()->second);
}

void cluster_state::settle_reduction(data& target) {
  ownership& shared = ownership_of(target);
  const std::shared_ptr<const reduction_rule> rule = std::move(shared.reducing);
  reducing_.erase(shared.id);
  if (shared.family) shared.family->count(lineage::mark::reduction, -1);
  for (const auto [peer, sending] :
       reduction_steps(shared.owner, std::exchange(shared.contributors, {}), rank_)) {
    const channel route{shared.id, peer, true};
    data& part = sending ? target : *runtime_->create_like(target).release();
    shared.transfers.push_back(ref_of(post_plain(part, route, sending, target.where)));
    if (sending) continue;
    submit_fold(*runtime_, target, part, *rule, target.where);
    runtime_->launch(runtime_->link_release(part));
  }
}

}  // namespace sidus::detail
