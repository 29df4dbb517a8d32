// Copies of other ranks' values: reading one again, and evicting them. reuse_ledger.hpp has the protocol.

#include "cluster/cluster_state.hpp"

namespace sidus::detail {
namespace {

// Under `submission_lock`.
std::uint64_t submissions_begun = 0;
/// The outermost submission that is under way, or 0. A callback may submit inside another's.
std::uint64_t oldest_submission = 0;

}  // namespace

cluster_state::copies_in_use::copies_in_use(std::span<const use> uses)
    : is_outermost_(oldest_submission == 0) {
  ++submissions_begun;
  if (is_outermost_) oldest_submission = submissions_begun;
  for (const use& each : uses) {
    if (each.how != mode::scratch) membership_of(*each.target).cached.named_by = submissions_begun;
  }
}

cluster_state::copies_in_use::~copies_in_use() {
  if (is_outermost_) oldest_submission = 0;
}

bool cluster_state::evict_copies(ownership_domain& home, std::size_t bytes, bool only_idle) {
  std::vector<data*> chosen;
  std::size_t found = 0;
  for (auto at = home.copies.order().begin(); found < bytes && at != home.copies.order().end(); ++at) {
    const copy_cache::entry& place = membership_of(**at).cached;
    if (place.pins != 0 || (oldest_submission != 0 && place.named_by >= oldest_submission)) continue;
    if (only_idle && runtime_->plans().is_busy(**at, true)) continue;
    chosen.push_back(*at);
    found += place.bytes;
  }
  for (data* copy : chosen) shed(*copy);
  return !chosen.empty();
}

void cluster_state::make_room_for_copy(data& target) {
  ownership_domain& home = *membership_of(target).home;
  if (!is_worth_shedding(target) || target.borrowed) return;
  if (const std::size_t bytes = home.copies.surplus(target.bytes()); bytes != 0)
    evict_copies(home, bytes, false);
}

void cluster_state::reuse_copy(data& target, exchange with, const label& user, int priority, copy_use purpose,
                               copy_checks* checks) {
  membership& shared = membership_of(target);
  const bool may_be_evicted = is_worth_shedding(target);
  const bool refetches = !with.sending && may_be_evicted && !shared.is_occupied();
  transfer details{.target = &target, .priority = priority};
  address(details, target, with);
  reuse read{.by_owner = with.sending,
             .number = details.number,
             .reuses = shared.counts.next_reuse(with),
             .told = with.sending     ? copy_state::current
                     : refetches      ? copy_state::evicted
                     : may_be_evicted ? copy_state::kept
                                      : copy_state::unknown,
             .expects_notice = !with.sending || may_be_evicted};
  const std::uint64_t as_message = fingerprint(details);
  const std::uint64_t as_reuse = as_message * as_message;
  imbalance_ += with.sending ? as_reuse : refetches ? -as_message : -as_reuse;
  note_submitter();
  shared.home->copies.evict_last(shared.cached);

  // The poller numbers what is named by a tag, and so declares it too.
  std::shared_ptr<reuse> listed;
  if (!is_named_by_tag(details.route)) {
    listed = transport_->declare(details.route, read);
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
                    .imbalance = &imbalance_,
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
  const linked_node linked =
      runtime_->link_operation(std::move(details), label(with.sending ? "send" : "receive", user.where),
                               {&what, is_awaited ? 0U : 1U});
  transport_->submit(operation_of<transfer>(linked.self));
  remember_transfer(shared, linked);
  if (is_awaited) return checks->add(linked);
  runtime_->launch(linked);
  if (refetches) shared.set_occupied(target, true);
}

void cluster_state::look_for_swap(data& written) {
  const std::shared_ptr<swap_evidence> evidence = std::move(membership_of(written).evidence);
  if (evidence->waits_before == waits_ && evidence->add(swap_evidence::written))
    report_swap(*runtime_, written, owner_here(written));
}

void cluster_state::copy_checks::add(linked_node check) {
  linked_.push_back(check);
  edges_.push_back(task_of(runtime_, ref_to(check.self)));
}

void cluster_state::copy_checks::launch(const task& reader) {
  for (const linked_node check : std::exchange(linked_, {})) {
    transfer& closure = operation_of<transfer>(check.self);
    closure.reuses->reader = ref_of(reader);
    copy_users& users = membership_of(*closure.target).users;
    if (users)
      users.add(closure.reuses->reader.block != nullptr ? closure.reuses->reader : ref_to(check.self));
    runtime_.launch(check);
  }
}

}  // namespace sidus::detail
