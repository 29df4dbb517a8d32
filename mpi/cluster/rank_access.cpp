#include "cluster/rank_access.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <vector>

#include "base/diagnostics.hpp"

namespace sidus::detail {

int rank_access::holder_of(std::span<const use> wanted, const rank_choice& place, const label& user) const {
  parts_.validator.check_distributed(wanted, user);
  int holder = place.rank;
  if (place.by == rank_choice::rule::owner) {
    parts_.validator.check_distributed(std::array{use{place.owned}}, user);
    holder = parts_.home.owner_of(*place.owned);
  } else if (place.by == rank_choice::rule::named) {
    parts_.port.require_rank(holder, "the place of an acquire", user.where);
  } else {
    misuse(user.where, "the place of an acquire is on_rank() or on_owner_of()");
  }
  for (const use& each : wanted) {
    if (holder == mpi::every_rank && !membership_of(*each.target).is_replicated()) {
      misuse(user.where, fmt::format("cannot acquire \"{}\" on the owner of \"{}\", which is replicated",
                                     each.target->name, place.owned->name));
    }
    parts_.validator.require_members(*each.target, holder, user);
  }
  return holder;
}

access_guard rank_access::acquire(std::span<const use> wanted, const rank_choice& place,
                                  std::source_location where) {
  parts_.port.require_may_wait_for_messages(where);
  const label user("acquire", where);
  std::unique_lock held(submission_lock());
  const int holder = holder_of(wanted, place, user);
  // The copies must stay until the access is in the graph.
  for (const use& each : wanted) ++membership_of(*each.target).cached.pins;

  access_guard access;
  try {
    std::vector<task_ref> posted;
    copy_checks checks(parts_.runtime);
    for (const use& each : wanted) {
      if (parts_.check.is_on()) parts_.check.log_access(user, *each.target, holder);
      parts_.reductions.settle(*each.target);
      membership& shared = membership_of(*each.target);
      shared.users = {};
      if (reads(each)) parts_.copies.bring(*each.target, holder, user, 0, &checks);
      std::ranges::copy(std::exchange(shared.transfers, {}), std::back_inserter(posted));
    }
    checks.launch({});
    held.unlock();
    std::ranges::transform(checks.edges(), std::back_inserter(posted), ref_of);
    await(posted, where);
    for (const task& check : checks.edges()) parts_.runtime.failures().rethrow(ref_of(check));
    if (holder == parts_.port.rank() || holder == mpi::every_rank)
      access = parts_.runtime.accesses().acquire(wanted, where);
  } catch (...) {
    finish(wanted, holder, user);  // The owners have not heard of this, and still expect their values.
    throw;
  }
  finish(wanted, holder, user);
  parts_.port.poll_if_funneled();
  return access;
}

void rank_access::await(std::span<const task_ref> transfers, std::source_location where) {
  if (transfers.empty()) return;
  const watched_wait watched(parts_.runtime.stalls(), "acquire()", where);
  for (const task_ref transfer : transfers) parts_.runtime.waits().for_task(transfer, wait_style::polling);
  parts_.port.leave_mpi();
}

void rank_access::finish(std::span<const use> wanted, int holder, const label& user) {
  const std::lock_guard held(submission_lock());
  for (const use& each : wanted) {
    membership& shared = membership_of(*each.target);
    --shared.cached.pins;
    shared.users = {};
  }
  for (const use& each : wanted) {
    data& target = *each.target;
    membership& shared = membership_of(target);
    if (writes(each)) parts_.copies.note_write(target, holder, user);
    if (shared.is_replicated() || holder == parts_.home.owner_of(target)) continue;
    const int at_home = parts_.home.rank_at_home_of(target, holder);
    shared.current().copies().keep_copies_if([&](int rank) { return rank != at_home; });
    if (holder != parts_.port.rank()) continue;
    shared.set_occupied(target, true);  // However small it is.
    parts_.copies.shed(target);
  }
}

}  // namespace sidus::detail
