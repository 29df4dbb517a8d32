#include "transport/sender.hpp"

#include <algorithm>

#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

/// A peer that does not poll cannot answer, and may be waiting for these sends to end. So when nothing has
/// run here for this long, the sender allows itself one more grant.
constexpr std::chrono::milliseconds unanswered_limit{500};

record::kind kind_of(const failure& why) {
  return why.is_cancellation() ? record::kind::cancelled : record::kind::failure;
}

hop hop_in_tree(const transfer& send) {
  return {send.route.peer, send.route.inferred() ? send.number : send.stamp};
}

}  // namespace

sender::sender(engine& runtime, int ranks, const transport_options& options, outbox& records,
               handle_access& handles, bulk_sender& bulk, completions& ended)
    : runtime_(runtime),
      options_(options),
      records_(records),
      handles_(handles),
      bulk_(bulk),
      ended_(ended),
      credit_(records, ranks, options.least_budget != 0 ? options.least_budget : runtime.host().budget().aim,
              options.knows_budgets),
      unready_(static_cast<std::size_t>(ranks)) {}

void sender::join_group(transfer& send) {
  if (send.version == 0 || options_.tree_readers == 0) return;
  groups_[{send.target, send.version}].push_back(&send);
  send.in_group = true;
}

void sender::note_submitted(transfer& send) {
  ++unready_[static_cast<std::size_t>(send.route.peer)];
  if (!send.route.inferred()) send.number = numbering_.submit(send.route);
  bulk_.note_submitted(send);
}

void sender::note_ready(transfer& send) {
  --unready_[static_cast<std::size_t>(send.route.peer)];
  if (send.reuses) return resolve_reuse(send);
  if (!announce(send)) coming_home_.push_back(&send);
}

void sender::resolve_reuse(transfer& send) {
  reuse& read = *send.reuses->read;
  if (read.awaits_notice()) {
    read.waiting = &send;
  } else if (read.heard != copy_state::evicted) {
    ended_.add(send);
  } else {
    *send.reuses->imbalance += send.reuses->correction;
    if (!announce(send)) coming_home_.push_back(&send);
  }
}

std::vector<hop> sender::take_group(transfer& send, bool is_possible) {
  const auto group = groups_.find({send.target, send.version});
  std::vector<transfer*>& members = group->second;
  const bool is_tree = is_possible && members.size() >= options_.tree_readers;
  std::erase(members, &send);
  send.in_group = false;
  std::vector<hop> hops{hop_in_tree(send)};
  for (; !members.empty() && hops.size() != record_limits::hops; members.pop_back()) {
    transfer& other = *members.back();
    other.in_group = false;
    if (!is_tree) continue;
    other.served = true;
    send.priority = std::max(send.priority, other.priority);
    hops.push_back(hop_in_tree(other));
  }
  if (members.empty()) groups_.erase(group);
  std::ranges::sort(hops, {}, &hop::rank);
  return hops;
}

void sender::leave_out_fetchers(transfer& send) {
  const auto group = groups_.find({send.target, send.version});
  std::erase_if(group->second, [&](transfer* each) {
    each->in_group = !bulk_.is_fetched_by(each->route.peer, send);
    return !each->in_group;
  });
  if (group->second.empty()) groups_.erase(group);
}

void sender::hold_place(const transfer& send) {
  const record header{.what = record::kind::forwarded,
                      .ends_run = numbering_.leave(send.route),
                      .origin = options_.rank,
                      .space = send.route.space,
                      .tag = send.route.tag,
                      .stamp = send.stamp};
  const hop alone{send.route.peer, send.number};
  dispatch({header, {&alone, 1}, send.target->name, nullptr, nullptr});
}

bool sender::announce(transfer& send) {
  if (send.served) {
    if (!send.route.inferred()) hold_place(send);
    ended_.add(send);
    return true;
  }
  data& target = *send.target;
  if (send.in_group) leave_out_fetchers(send);
  const bool starts_tree =
      send.in_group && groups_.at({&target, send.version}).size() >= options_.tree_readers;
  if (send.on_device && !bulk_.keep_on_device(send, starts_tree)) handles_.follow_home(send);
  // Chunks may leave while they come home, but relays pass on only whole values.
  const bool streamed = send.on_device;
  if (streamed && starts_tree) return false;

  const auto is_small = [&](std::size_t bytes) {
    return bytes <= options_.limits.eager_bytes && !send.synchronous;
  };
  // A large array may stay on the disk until it is granted.
  if (!target.is_array || send.image || is_small(target.bytes())) handles_.hold(send);
  const std::size_t bytes = send.host ? send.host.shape().packed_bytes() : target.bytes();
  const bool may_be_on_disk = target.root->paging && !send.host && !send.failed_input && send.loan == nullptr;
  if (send.migrates && send.failed_input && send.failed_input->absent_from == &target) send.absent = true;
  const hop alone{send.route.peer, send.number};
  // Ranks that stop and start on their own must be able to decline, which they can only for an offer.
  const bool may_use_tree = send.route.inferred() || (!is_small(bytes) && !send.failed_input);
  const std::vector<hop> group = send.in_group ? take_group(send, may_use_tree) : std::vector<hop>();
  const bool is_forwarded = group.size() > 1 && !send.route.inferred();
  if (is_forwarded) hold_place(send);
  const channel route = is_forwarded ? tree_channel(options_.rank) : send.route;
  const record header{.what = send.absent         ? record::kind::absent
                              : send.failed_input ? kind_of(*send.failed_input)
                              : is_small(bytes)   ? record::kind::value
                                                  : record::kind::offer,
                      .ends_run = !route.inferred() && numbering_.leave(route),
                      .synchronous = send.synchronous,
                      .has_verdict = streamed || may_be_on_disk,
                      .origin = options_.rank,
                      .priority = send.priority,
                      .space = route.space,
                      .tag = route.tag,
                      .bytes = send.failed_input ? words_of(*send.failed_input).size() : bytes,
                      .stamp = is_forwarded ? 0 : send.stamp};
  ++send.holds;
  dispatch({header, group.size() > 1 ? group : std::span(&alone, 1), target.name, &send, nullptr});
  ended_.release(send);
  return true;
}

void sender::dispatch(const departure& whole) {
  for (std::span<const hop> hops = whole.onward; !hops.empty(); hops = hops.first(hops.size() / 2)) {
    const std::span<const hop> upper = hops.subspan(hops.size() / 2);
    const auto peer = static_cast<int>(upper.front().rank);
    departure part = whole;
    part.header.number = upper.front().number;
    part.onward = upper.subspan(1);
    // Matching counts on a peer's messages leaving in the order of their announcement.
    if (!held_.contains(peer) && credit_.spend(peer, part.header)) {
      depart(peer, std::move(part));
      continue;
    }
    held_[peer].emplace_back(part);
    if (part.send != nullptr) ++part.send->holds;
  }
}

void sender::depart(int peer, departure leaving) {
  if (leaving.header.what == record::kind::forwarded) {
    (void)records_.add(peer, leaving.header, {}, leaving.name, 0);
    return;
  }
  const bool offers = leaving.header.what == record::kind::offer;
  leaving.header.offer = ++departures_;
  count_departure(peer, leaving);
  const std::span<std::byte> room = records_.add(peer, leaving.header, leaving.onward, leaving.name,
                                                 offers ? sizeof(offer_details) : leaving.header.bytes);
  if (offers) {
    const offer_details details = bulk_.note_offer(peer, leaving);
    std::ranges::copy(std::as_bytes(std::span(&details, 1)), room.begin());
  } else if (leaving.send == nullptr) {
    std::ranges::copy(leaving.relayed->staged.bytes(), room.begin());
  } else if (leaving.send->failed_input) {
    std::ranges::copy(words_of(*leaving.send->failed_input), room.begin());
  } else {
    leaving.send->host.shape().pack(leaving.send->host.address(), 0, room);
  }
}

void sender::count_departure(int peer, const departure& leaving) {
  const record& header = leaving.header;
  runtime_.counts().messages().sent.count(header.bytes);
  recorder* trace = runtime_.trace();
  if (trace == nullptr) return;
  const message_note sent{
      {options_.traced_as, peer, header.offer},
      header.bytes,
      has_tag({header.tag, peer, header.space}) ? std::optional(header.tag) : std::nullopt,
      leaving.name};
  if (leaving.send != nullptr) return trace->sent(sent, *leaving.send->self);
  trace->relayed(sent, {options_.traced_as, leaving.relayed->peer, leaving.relayed->header.offer});
}

void sender::relay(const std::shared_ptr<message>& arrived) {
  if (!records_.is_winding_down())
    dispatch({arrived->header, arrived->onward, arrived->name, nullptr, arrived});
}

void sender::note_decline(int peer, const record& decline) {
  dispatch(bulk_.note_decline(peer, decline)->view());
}

void sender::note_credit(int peer, std::uint64_t bytes) {
  credit_.note_grant(peer, bytes);
  release_held(peer);
}

void sender::release_held(int peer) {
  unanswered_.reset();
  const auto found = held_.find(peer);
  if (found == held_.end()) return;
  std::deque<held_message>& queue = found->second;
  for (; !queue.empty() && credit_.spend(peer, queue.front().header); queue.pop_front()) {
    depart(peer, queue.front().view());
    if (queue.front().send != nullptr) ended_.release(*queue.front().send);
  }
  if (queue.empty()) held_.erase(found);
}

void sender::retry_waiting() {
  std::erase_if(coming_home_, [&](transfer* send) { return announce(*send); });
  if (held_.empty()) return;
  if (!unanswered_) unanswered_.emplace(runtime_.threads(), unanswered_limit);
  if (!unanswered_->has_run_out()) return;
  for (auto next = held_.begin(); next != held_.end();) {
    const auto& [peer, queue] = *next++;
    credit_.overdraw(peer, queue.front().header);
    release_held(peer);
  }
}

void sender::list_held(std::vector<const transfer*>& sends) const {
  for (const auto& [peer, queue] : held_) {
    for (const held_message& each : queue) {
      if (each.send != nullptr) sends.push_back(each.send);
    }
  }
}

std::set<int> sender::peers_owed() const {
  std::set<int> peers;
  for (std::size_t peer = 0; peer != unready_.size(); ++peer) {
    if (unready_[peer] != 0) peers.insert(static_cast<int>(peer));
  }
  return peers;
}

}  // namespace sidus::detail
