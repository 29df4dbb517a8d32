#include "cluster/membership.hpp"

namespace sidus::detail {

std::recursive_mutex& submission_lock() {
  static std::recursive_mutex& lock =
      *new std::recursive_mutex;  // Static handles may end after it would have.
  return lock;
}

int ownership_domain::owner_of(const data& target) const {
  const membership& shared = membership_of(target);
  return shared.is_replicated() ? mpi::every_rank : ranks->translate(*shared.home->ranks, shared.rules.owner);
}

int ownership_domain::rank_at_home_of(const data& target, int rank) const {
  return membership_of(target).home->ranks->translate(*ranks, rank);
}

void membership::before_release(data& target) noexcept {
  const std::lock_guard held(submission_lock());
  if (home->before_release) home->before_release(target);
  set_occupied(target, false);
  if (std::exchange(is_listed, false)) home->copied_tiles.erase(&target);
  if (own_kin) own_kin->end();
  if (rules.family) rules.family->end();
  lifetime = nullptr;
  home->copies.set_owned(cached, 0);
  if (std::exchange(tag_holder, nullptr)) home->tags.erase(id);
}

}  // namespace sidus::detail
