#include "cluster/copy_manager.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

// Under `submission_lock`.
std::uint64_t writes_so_far = 0;
std::uint64_t submissions_begun = 0;
/// The outermost submission that is under way, or 0. A callback may submit inside another's.
std::uint64_t oldest_submission = 0;

}  // namespace

copies_in_use::copies_in_use(std::span<const use> uses) : is_outermost_(oldest_submission == 0) {
  ++submissions_begun;
  if (is_outermost_) oldest_submission = submissions_begun;
  for (const use& each : uses) {
    if (each.how != mode::scratch) membership_of(*each.target).cached.named_by = submissions_begun;
  }
}

copies_in_use::~copies_in_use() {
  if (is_outermost_) oldest_submission = 0;
}

void copy_checks::add(linked_node check) {
  linked_.push_back(check);
  edges_.push_back(task_of(runtime_, ref_to(check.self)));
}

void copy_checks::launch(const task& reader) {
  for (const linked_node check : std::exchange(linked_, {})) {
    transfer& closure = operation_of<transfer>(check.self);
    closure.reuses->reader = ref_of(reader);
    copy_users& users = membership_of(*closure.target).users;
    if (users)
      users.add(closure.reuses->reader.block != nullptr ? closure.reuses->reader : ref_to(check.self));
    runtime_.flow().launch(check);
  }
}

void copy_manager::require_value(data& target, const label& user) {
  membership& shared = membership_of(target);
  // Only the owner can tell that there is no value. Throwing here alone would leave the ranks out of step, so
  // the mistake travels as a failed value.
  if ((std::exchange(shared.has_value, true) && !shared.rules.family) || runtime_.plans().has_value(target))
    return;
  runtime_.own_tasks().submit_failure(
      target, user,
      located(user.where, fmt::format("\"{}\" reads \"{}\", which has no value yet; write it first",
                                      user.text, target.name)));
}

void copy_manager::bring(data& target, int reader, const label& user, int priority, copy_checks* checks) {
  membership& shared = membership_of(target);
  const bool to_all = reader == mpi::every_rank;
  if (shared.is_replicated()) {
    if (to_all || reader == port_.rank()) require_value(target, user);
    return;
  }
  ownership& rules = shared.current();
  const auto link_for = [&](int holder) -> std::optional<linked_node> {
    const auto read = rules.before_read(holder);
    if (!read) return std::nullopt;
    if (!read->travels) {
      reuse_copy(target, read->with, user, priority, copy_use::read, checks);
      return std::nullopt;
    }
    shared.counts.begin_copy(read->with);
    shared.users = {};
    if (!read->with.sending) make_room_for_copy(target);
    return transfers_.link(target, read->with,
                           {.target = &target, .priority = priority, .version = rules.copies().version()},
                           user.where);
  };
  if (rules.owner == rules.me) require_value(target, user);
  if (to_all && rules.owner == rules.me) {
    // None starts before all are known, so that they can share a tree.
    std::vector<linked_node> sends;
    for (int rank = 0; rank != port_.size(); ++rank) {
      if (const auto needed = link_for(home_.rank_at_home_of(target, rank))) sends.push_back(*needed);
    }
    for (const linked_node each : sends) runtime_.flow().launch(each);
  } else if (const auto needed = link_for(to_all ? rules.me : home_.rank_at_home_of(target, reader))) {
    runtime_.flow().launch(*needed);
    if (rules.owner != rules.me) shared.set_occupied(target, is_worth_shedding(target));
  }
}

void copy_manager::note_write(data& target, int writer, const label& user, int priority) {
  membership& shared = membership_of(target);
  if (shared.is_replicated()) return;
  ownership& rules = shared.current();
  // A rank that has a copy and is not in this cluster would never hear that it is stale.
  const auto is_outside = [&](int holder) { return home_.ranks->translate(*shared.home->ranks, holder) < 0; };
  const bool strands_copies =
      !home_.is_home_of(target) && rules.owner == rules.me &&
      (std::ranges::any_of(rules.copies().holders(), is_outside, &ownership::planner::holder::rank) ||
       (rules.family && port_.size() != static_cast<int>(shared.home->ranks->members.size())));

  shared.transfers.clear();
  if (shared.evidence) look_for_swap(target);
  if (rules.family) rules.family->note_write(++writes_so_far);
  const auto needed = rules.after_write(home_.rank_at_home_of(target, writer));
  if (needed) {
    transfers_.post(target, *needed, {.target = &target, .priority = priority}, user.where);
    shared.counts.begin_copy({needed->peer, !needed->sending});
    shared.users = {};
  }
  const bool keeps_copy = needed && needed->sending;
  if (keeps_copy) {
    if (!shared.is_occupied()) make_room_for_copy(target);
    shared.set_occupied(target, is_worth_shedding(target));
  } else {
    shed(target);
  }
  if (rules.family &&
      rules.family->overlapping(lineage::mark::copy) > (keeps_copy && is_worth_shedding(target) ? 1 : 0)) {
    std::vector<data*> stale;
    const auto& views = shared.home->occupied_views;
    const lineage* root = &rules.family->root();
    for (auto at = views.lower_bound({root, nullptr}); at != views.end() && at->first == root; ++at) {
      data* other = at->second;
      if (other != &target && membership_of(*other).rules.family->overlaps(*rules.family))
        stale.push_back(other);
    }
    for (data* other : stale) shed(*other);
  }
  if (!strands_copies) return;
  runtime_.own_tasks().submit_failure(
      target, user,
      located(user.where,
              fmt::format("\"{}\" writes \"{}\" while ranks outside this cluster may hold copies; flush it "
                          "in the cluster that distributed it, and do not partition it",
                          user.text, target.name)));
}

void copy_manager::reuse_copy(data& target, exchange with, const label& user, int priority, copy_use purpose,
                              copy_checks* checks) {
  membership& shared = membership_of(target);
  const bool may_be_evicted = is_worth_shedding(target);
  const bool refetches = !with.sending && may_be_evicted && !shared.is_occupied();
  transfer details{.target = &target, .priority = priority};
  transfers_.address(details, target, with);
  reuse read{.by_owner = with.sending,
             .number = details.number,
             .reuses = shared.counts.next_reuse(with),
             .told = with.sending     ? copy_state::current
                     : refetches      ? copy_state::evicted
                     : may_be_evicted ? copy_state::kept
                                      : copy_state::unknown,
             .expects_notice = !with.sending || may_be_evicted};
  const std::uint64_t as_message = transfers_.fingerprint(details);
  const std::uint64_t as_reuse = as_message * as_message;
  transfers_.imbalance() += with.sending ? as_reuse : refetches ? -as_message : -as_reuse;
  transfers_.note_submitter();
  shared.home->copies.evict_last(shared.cached);

  // The poller numbers what is named by a tag, and so declares it too.
  std::shared_ptr<reuse> listed;
  if (!is_named_by_tag(details.route)) {
    listed = port_.carrier().declare(details.route, read);
    const bool is_settled = !read.expects_notice || read.heard == copy_state::kept ||
                            (read.heard == copy_state::current && !refetches);
    if (is_settled) {
      shared.users = {};
      return;
    }
  }
  details.reuses = std::make_unique<reuse_details>(
      reuse_details{.read = listed ? std::move(listed) : std::make_shared<reuse>(read),
                    .is_check = !with.sending && !refetches,
                    .imbalance = &transfers_.imbalance(),
                    .correction = with.sending ? as_message - as_reuse : as_reuse - as_message});
  if (refetches) {
    shared.home->copies.note_refetch(target.bytes());
    make_room_for_copy(target);
  }

  // A check that a task or a host access waits for needs no place in the handle's order.
  const bool is_check = details.reuses->is_check;
  const use what{&target, refetches                                   ? mode::write
                          : is_check && purpose == copy_use::takeover ? mode::read_write
                                                                      : mode::read};
  const bool is_awaited = is_check && checks != nullptr;
  if (is_check && !shared.users) {
    for (const task_ref each : current_group(target)) shared.users.add(each);
  }
  if (is_check && (!shared.evidence || shared.evidence->waits_before != waits_)) {
    shared.evidence = std::make_shared<swap_evidence>();
    shared.evidence->waits_before = waits_;
  }
  details.reuses->evidence = shared.evidence;
  details.reuses->earlier = is_awaited ? shared.users : std::exchange(shared.users, {});
  const linked_node linked = runtime_.submissions().link_operation(
      std::move(details), label(with.sending ? "send" : "receive", user.where),
      {&what, is_awaited ? 0U : 1U});
  port_.carrier().submit(operation_of<transfer>(linked.self));
  transfers_.remember(shared, linked);
  if (is_awaited) return checks->add(linked);
  runtime_.flow().launch(linked);
  if (refetches) shared.set_occupied(target, true);
}

void copy_manager::look_for_swap(data& written) {
  const std::shared_ptr<swap_evidence> evidence = std::move(membership_of(written).evidence);
  if (evidence->waits_before == waits_ && evidence->add(swap_evidence::written))
    report_swap(runtime_, written, home_.owner_of(written));
}

void copy_manager::shed(data& target) {
  // A child that lies in its parent's buffer has no memory to free, and its elements are the parent's too.
  if (membership_of(target).set_occupied(target, false) && !target.borrowed && target.root == &target)
    runtime_.plans().discard(target, target.where, true);
}

void copy_manager::make_room_for_copy(data& target) {
  ownership_domain& home = *membership_of(target).home;
  if (!is_worth_shedding(target) || target.borrowed) return;
  if (const std::size_t bytes = home.copies.surplus(target.bytes()); bytes != 0)
    evict_copies(home, bytes, false);
}

bool copy_manager::evict_copies(ownership_domain& home, std::size_t bytes, bool only_idle) {
  const std::vector<data*> chosen = home.copies.choose_victims(bytes, [&](data& copy) {
    const bool is_named = oldest_submission != 0 && membership_of(copy).cached.named_by >= oldest_submission;
    return !is_named && !(only_idle && runtime_.plans().is_busy(copy, true));
  });
  for (data* copy : chosen) shed(*copy);
  return !chosen.empty();
}

}  // namespace sidus::detail
