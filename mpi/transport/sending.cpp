// The transport's sends: announcing them, trees, and the chunks that leave.

#include <fmt/core.h>

#include "base/diagnostics.hpp"
#include "transport/records.hpp"
#include "transport/transport.hpp"

namespace sidus::detail {
namespace {

record::kind kind_of(const failure& why) {
  return why.is_cancellation() ? record::kind::cancelled : record::kind::failure;
}

std::span<const std::byte> words_of(const failure& why) {
  return std::as_bytes(std::span(std::string_view(why.message).substr(0, record_limits::failure_bytes)));
}

/// For an exception that is being handled.
void note_failure(engine& runtime, transfer& send) {
  send.failed_input = runtime.failures().add(
      located(send.self->where,
              fmt::format("cannot send \"{}\": {}", send.target->name, text_of(std::current_exception()))));
}

}  // namespace

void transport::note_send(transfer& send) {
  if (send.version == 0 || options_.tree_readers == 0) return;
  groups_[{send.target, send.version}].push_back(&send);
  send.in_group = true;
}

std::vector<hop> transport::take_group(transfer& send) {
  const auto group = groups_.find({send.target, send.version});
  std::vector<transfer*>& members = group->second;
  const bool is_tree = members.size() >= options_.tree_readers;
  std::erase(members, &send);
  send.in_group = false;
  std::vector<hop> hops{{send.route.peer, send.number}};
  for (; !members.empty() && hops.size() != record_limits::hops; members.pop_back()) {
    transfer& other = *members.back();
    other.in_group = false;
    if (!is_tree) continue;
    other.served = true;
    send.priority = std::max(send.priority, other.priority);
    hops.push_back({other.route.peer, other.number});
  }
  if (members.empty()) groups_.erase(group);
  std::ranges::sort(hops, {}, &hop::rank);
  return hops;
}

/// Returns whether the chunks will be sent while they come home. Otherwise the send may borrow the device's
/// copy.
bool transport::leaves_from_device(transfer& send) {
  coherence& values = runtime_.values();
  if (options_.cuda_aware && send.loan == nullptr) {
    const auto [origin, source] = coherence::borrow(*send.target);
    if (source != nullptr && values.device_at(origin).kind() == processor::cuda &&
        !values.device_at(origin).has_failed()) {
      send.loan = source;
      send.lender = origin;
      return send.on_device = false;
    }
    if (source != nullptr) --source->loans;
  }
  const coherence::homecoming state = values.follow_home(*send.target);
  send.failed_input = state.failed;
  return send.on_device = !state.over;
}

bool transport::announce(transfer& send) {
  if (send.served) {
    end(send, nullptr);
    return true;
  }
  data& target = *send.target;
  const bool streamed = send.on_device && leaves_from_device(send);
  // Relays pass on only whole values.
  if (streamed && send.in_group && groups_.at({&target, send.version}).size() >= options_.tree_readers)
    return false;

  std::size_t bytes = target.bytes();
  const auto is_small = [&] { return bytes <= options_.limits.eager_bytes && !send.synchronous; };
  try {
    // A large array may stay on the disk until it is granted.
    if (!send.failed_input && (!target.is_array || send.image || is_small())) {
      send.host = host_lease::to_send(runtime_.values(), target, send.image.get());
      bytes = send.host.shape().packed_bytes();
    }
  } catch (...) {
    note_failure(runtime_, send);
  }
  const bool may_be_on_disk = target.root->paging && !send.host && !send.failed_input && send.loan == nullptr;
  if (send.migrates && send.failed_input && send.failed_input->absent_from == &target) send.absent = true;
  const hop alone{send.route.peer, send.number};
  const std::vector<hop> group = send.in_group ? take_group(send) : std::vector<hop>();
  const record header{.what = send.absent         ? record::kind::absent
                              : send.failed_input ? kind_of(*send.failed_input)
                              : is_small()        ? record::kind::value
                                                  : record::kind::offer,
                      .ends_run = !send.route.inferred() && numbering_.leave(send.route),
                      .synchronous = send.synchronous,
                      .has_verdict = streamed || may_be_on_disk,
                      .origin = options_.rank,
                      .priority = send.priority,
                      .space = send.route.space,
                      .tag = send.route.tag,
                      .bytes = send.failed_input ? words_of(*send.failed_input).size() : bytes,
                      .stamp = send.stamp};
  dispatch(header, group.empty() ? std::span(&alone, 1) : group, target.name, &send, nullptr);
  if (send.outflows == 0) end_send(send);
  return true;
}

void transport::dispatch(const record& header, std::span<const hop> hops, std::string_view name,
                         transfer* send, const std::shared_ptr<message>& relayed) {
  for (; !hops.empty(); hops = hops.first(hops.size() / 2)) {
    const std::span<const hop> upper = hops.subspan(hops.size() / 2);
    const auto peer = static_cast<int>(upper.front().rank);
    record numbered = header;
    numbered.number = upper.front().number;
    // Matching counts on a peer's messages leaving in the order of their announcement.
    if (!held_.contains(peer) && spend_credit(peer, numbered)) {
      depart(peer, numbered, upper.subspan(1), name, send, relayed);
      continue;
    }
    held_[peer].push_back({numbered, {upper.begin() + 1, upper.end()}, std::string(name), send, relayed});
    if (send != nullptr) ++send->outflows;
  }
}

void transport::depart(int peer, record header, std::span<const hop> onward, std::string_view name,
                       transfer* send, const std::shared_ptr<message>& relayed) {
  const bool offers = header.what == record::kind::offer;
  header.offer = ++offers_;
  count_departure(peer, header, name, send, relayed.get());
  const std::span<std::byte> room = add_record(peer, header, onward, name, offers ? 0 : header.bytes);
  if (offers) {
    outflow& offer = offered_[header.offer] = {flow_for(peer, header), send, relayed};
    if (!onward.empty()) {
      offer.branch = std::make_unique<held_message>(
          held_message{header, {onward.begin(), onward.end()}, std::string(name), send, relayed});
    }
    if (send != nullptr) ++send->outflows;
  } else if (send == nullptr) {
    std::ranges::copy(relayed->staged.bytes(), room.begin());
  } else if (send->failed_input) {
    std::ranges::copy(words_of(*send->failed_input), room.begin());
  } else {
    send->host.shape().pack(send->host.address(), 0, room);
  }
}

void transport::relay(const std::shared_ptr<message>& arrived) {
  if (!winding_down_) dispatch(arrived->header, arrived->onward, arrived->name, nullptr, arrived);
}

void transport::note_decline(int peer, const record& decline) {
  const auto offer = offered_.find(decline.offer);
  if (offer == offered_.end() || offer->second.peer != peer || !offer->second.branch)
    throw error(
        fmt::format("it declines to relay offer {}, which that rank was not asked to", decline.offer));
  const std::unique_ptr<held_message> branch = std::move(offer->second.branch);
  dispatch(branch->header, branch->onward, branch->name, branch->send, branch->relayed);
}

void transport::note_grant(int peer, const record& grant) {
  const auto offer = offered_.find(grant.offer);
  if (offer == offered_.end() || offer->second.peer != peer)
    throw error(fmt::format("it grants offer {}, which that rank does not have", grant.offer));
  outflows_.emplace_back(std::move(offered_.extract(offer).mapped())).slot = grant.origin;
}

void transport::give_verdict(outflow& moving) {
  transfer& send = *moving.send;
  try {
    if (!send.failed_input && !send.host)
      send.host = host_lease::to_read(runtime_.values(), *send.target, holder::lasting);
  } catch (const error&) {
    note_failure(runtime_, send);
  }
  moving.owes_verdict = false;
  const std::span<const std::byte> text =
      send.failed_input ? words_of(*send.failed_input) : std::span<const std::byte>();
  const record verdict{.what = record::kind::verdict, .origin = moving.slot, .bytes = text.size()};
  std::ranges::copy(text, add_record(moving.peer, verdict, {}, {}, text.size()).begin());
}

bool transport::pump(outflow& moving) {
  while (!moving.pieces.empty() && line_->has_ended(moving.pieces.front().started)) {
    moving.done += moving.pieces.front().bytes;
    runtime_.stalls().note_activity(clock::now());
    moving.pieces.erase(moving.pieces.begin());
  }
  std::size_t available = moving.bytes;
  if (moving.owes_verdict && moving.send->on_device) {
    const coherence::homecoming state = runtime_.values().follow_home(*moving.send->target);
    available = state.bytes;
    moving.send->on_device = !state.over;
    if (state.over) moving.send->failed_input = state.failed;
  }
  if (moving.owes_verdict && !moving.send->on_device) give_verdict(moving);
  while (moving.posted != moving.bytes && moving.pieces.size() < window(moving)) {
    const std::size_t bytes = std::min(moving.chunk_bytes, moving.bytes - moving.posted);
    if (moving.posted + bytes > available) break;
    flow::piece& next = moving.pieces.emplace_back(flow::piece{0, bytes, nullptr});
    next.started = line_->send_chunk(moving.peer, moving.slot, chunk_of(moving, next));
    moving.posted += bytes;
  }
  if (moving.done != moving.bytes || moving.owes_verdict) return false;
  if (moving.send != nullptr && --moving.send->outflows == 0) end_send(*moving.send);
  return true;
}

std::span<const std::byte> transport::chunk_of(outflow& moving, flow::piece& next) {
  if (moving.relayed) return moving.relayed->staged.bytes().subspan(moving.posted, next.bytes);
  transfer& send = *moving.send;
  if (send.loan != nullptr)
    return {static_cast<const std::byte*>(send.loan->copy.address) + moving.posted, next.bytes};
  if (send.failed_input) {
    // The receiver counts on so many bytes, and the verdict has told it what they are worth.
    next.packed = std::make_unique<std::byte[]>(next.bytes);
    return {next.packed.get(), next.bytes};
  }
  try {
    if (!send.host) send.host = host_lease::to_read(runtime_.values(), *send.target, holder::lasting);
  } catch (const error& problem) {
    fatal(located(send.self->where, fmt::format("cannot send \"{}\", which rank {} is waiting for: {}",
                                                send.target->name, moving.peer, problem.what())));
  }
  if (send.host.shape().contiguous()) return {send.host.address() + moving.posted, next.bytes};
  next.packed = std::make_unique_for_overwrite<std::byte[]>(next.bytes);
  send.host.shape().pack(send.host.address(), moving.posted, {next.packed.get(), next.bytes});
  return {next.packed.get(), next.bytes};
}

void transport::end_send(transfer& send) {
  send.host = {};
  if (send.loan != nullptr) --send.loan->loans;
  // The program never asked for an inferred send, so only its receiver has something to report.
  end(send, send.route.inferred() ? nullptr : send.failed_input);
}

}  // namespace sidus::detail
