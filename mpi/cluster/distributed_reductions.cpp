#include "cluster/distributed_reductions.hpp"

namespace sidus::detail {

void distributed_reductions::open(use total, const label& user) {
  settle(*total.target);
  contribute(total, mpi::every_rank, user);
  try {
    runtime_.own_tasks().contribute_nothing(total, user.where);
  } catch (const error& mistake) {
    runtime_.own_tasks().submit_failure(*total.target, user, mistake.what());
  }
}

void distributed_reductions::contribute(const use& access, int contributor, const label& user) {
  data& target = *access.target;
  membership& shared = membership_of(target);
  const int owner = shared.rules.owner;
  if (!shared.reducing) {
    shared.reducing = static_cast<const reduction_rule*>(access.details)->shared_from_this();
    reducing_.emplace(std::pair(shared.kind, shared.id), &target);
    if (shared.rules.family) shared.rules.family->count(lineage::mark::reduction, 1);
    copies_.note_write(target, owner, user);
  }
  if (contributor == owner || shared.parts.has(contributor)) return;
  // A contributor's copy becomes its part of the sum, which starts from the identity.
  const bool joins = contributor == mpi::every_rank ? port_.rank() != owner && !shared.parts.has(port_.rank())
                                                    : contributor == port_.rank();
  if (joins) runtime_.plans().discard(target, user.where);
  if (contributor == mpi::every_rank) {
    shared.parts = {port_.size()};
  } else {
    shared.parts.add(contributor);
  }
}

void distributed_reductions::settle(data& target, const reduction_rule* continued) {
  const membership& shared = membership_of(target);
  if (shared.reducing) {
    // While it is open, none that overlaps it can be.
    if (shared.reducing.get() != continued) settle_one(target);
    return;
  }
  if (!shared.rules.family) return;
  for (data* open : open_reductions_near(*shared.rules.family)) settle_one(*open);
}

void distributed_reductions::settle_within(data& target) {
  // Ranks may get here at different points, so the reductions of handles that live on are left open.
  const membership& shared = membership_of(target);
  if (shared.reducing) settle_one(target);
  if (!shared.rules.family) return;
  for (data* open : open_reductions_near(*shared.rules.family)) {
    if (shared.rules.family->contains(*membership_of(*open).rules.family)) settle_one(*open);
  }
}

void distributed_reductions::settle_all(bool only_of_everyone) {
  for (auto at = reducing_.begin(); at != reducing_.end();) {
    const auto [name, open] = *at;
    if (!only_of_everyone || membership_of(*open).parts.everyone != 0) settle_one(*open);
    at = reducing_.upper_bound(name);
  }
}

void distributed_reductions::settle_numbered(std::int64_t first, std::int64_t count) {
  const std::pair begin(space_kind::counted, first);
  const std::pair end(space_kind::counted, first + count);
  for (auto at = reducing_.lower_bound(begin); at != reducing_.end() && at->first < end;
       at = reducing_.lower_bound(begin))
    settle_one(*at->second);
}

std::vector<data*> distributed_reductions::open_reductions_near(lineage& family) const {
  std::vector<data*> found;
  const auto count = static_cast<std::size_t>(family.overlapping(lineage::mark::reduction));
  for (auto each = reducing_.begin(); found.size() != count; ++each) {
    const auto& theirs = membership_of(*each->second).rules.family;
    if (theirs && theirs->overlaps(family)) found.push_back(each->second);
  }
  return found;
}

void distributed_reductions::settle_one(data& target) {
  membership& shared = membership_of(target);
  const std::shared_ptr<const reduction_rule> rule = std::move(shared.reducing);
  reducing_.erase({shared.kind, shared.id});
  if (shared.rules.family) shared.rules.family->count(lineage::mark::reduction, -1);
  for (const exchange step :
       reduction_steps(shared.rules.owner, std::exchange(shared.parts, {}), port_.rank())) {
    data& part = step.sending ? target : *runtime_.factory().create_like(target).release();
    transfers_.post(target, step, {.target = &part}, target.where);
    if (step.sending) {
      shared.set_occupied(target, is_worth_shedding(target));
      copies_.shed(target);
    } else {
      runtime_.own_tasks().fold(target, part, *rule, target.where);
      runtime_.flow().launch(runtime_.factory().link_release(part));
    }
  }
}

}  // namespace sidus::detail
