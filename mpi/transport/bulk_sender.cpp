#include "transport/bulk_sender.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {

bool bulk_sender::borrow_device_copy(transfer& send) {
  if (!routes_.reaches_devices()) return false;
  const auto [origin, source] = coherence::borrow(*send.target);
  if (source == nullptr) return false;
  if (!routes_.reaches(origin) || runtime_.values().device_at(origin).has_failed()) {
    --source->loans;
    return false;
  }
  send.loan = source;
  send.lender = origin;
  send.on_device = false;
  return true;
}

void bulk_sender::note_offer(int peer, const departure& offer) {
  outflow& listed =
      offered_[offer.header.offer] = {flow_for(peer, offer.header, limits_), offer.send, offer.relayed};
  if (!offer.onward.empty()) listed.branch = std::make_unique<held_message>(offer);
  if (offer.send != nullptr) ++offer.send->holds;
}

void bulk_sender::note_grant(int peer, const record& grant) {
  const auto offer = offered_.find(grant.offer);
  if (offer == offered_.end() || offer->second.peer != peer)
    throw error(fmt::format("it grants offer {}, which that rank does not have", grant.offer));
  moving_.emplace_back(std::move(offered_.extract(offer).mapped())).slot = grant.origin;
}

std::unique_ptr<held_message> bulk_sender::note_decline(int peer, const record& decline) {
  const auto offer = offered_.find(decline.offer);
  if (offer == offered_.end() || offer->second.peer != peer || !offer->second.branch)
    throw error(
        fmt::format("it declines to relay offer {}, which that rank was not asked to", decline.offer));
  return std::move(offer->second.branch);
}

int bulk_sender::top_priority() const {
  int top = std::numeric_limits<int>::min();
  for (const outflow& each : moving_) top = std::max(top, each.priority);
  return top;
}

void bulk_sender::pump(int top_priority) {
  std::erase_if(moving_, [&](outflow& each) { return pump(each, each.window(top_priority)); });
}

bool bulk_sender::pump(outflow& moving, std::size_t window) {
  bulk_channel& line = routes_.channel_to(moving.peer);
  const memory_id memory = moving.send != nullptr ? moving.send->lender : memory_id::host;
  while (!moving.pieces.empty() && line.has_ended(moving.pieces.front().started, memory)) {
    moving.done += moving.pieces.front().bytes;
    runtime_.stalls().note_activity(clock::now());
    moving.pieces.erase(moving.pieces.begin());
  }
  const bool owes_verdict = moving.send != nullptr && moving.owes_verdict;
  const bool is_coming_home = owes_verdict && moving.send->on_device;
  const std::size_t available = is_coming_home ? handles_.follow_home(*moving.send) : moving.bytes;
  if (owes_verdict && !moving.send->on_device) give_verdict(moving);
  while (moving.posted != moving.bytes && moving.pieces.size() < window) {
    const std::size_t bytes = std::min(moving.chunk_bytes, moving.bytes - moving.posted);
    if (moving.posted + bytes > available) break;
    flow::piece& next = moving.pieces.emplace_back(flow::piece{0, bytes, nullptr});
    next.started = line.send(moving.peer, moving.slot, chunk_of(moving, next), memory);
    moving.posted += bytes;
  }
  if (moving.done != moving.bytes || moving.owes_verdict) return false;
  if (moving.send != nullptr) ended_.release(*moving.send);
  return true;
}

void bulk_sender::give_verdict(outflow& moving) {
  transfer& send = *moving.send;
  handles_.hold(send);
  moving.owes_verdict = false;
  records_.add(moving.peer, {.what = record::kind::verdict, .origin = moving.slot},
               send.failed_input ? words_of(*send.failed_input) : std::span<const std::byte>());
}

std::span<const std::byte> bulk_sender::chunk_of(outflow& moving, flow::piece& next) {
  if (moving.relayed) return moving.relayed->staged.bytes().subspan(moving.posted, next.bytes);
  transfer& send = *moving.send;
  if (send.loan != nullptr)
    return {static_cast<const std::byte*>(send.loan->copy.address) + moving.posted, next.bytes};
  const bool had_failed = send.failed_input != nullptr;
  handles_.hold(send);
  if (send.failed_input && !had_failed)
    fatal(fmt::format("{}, and rank {} is waiting for it", send.failed_input->message, moving.peer));
  if (send.failed_input) {
    // The receiver counts on so many bytes, and the verdict has told it what they are worth.
    next.packed = std::make_unique<std::byte[]>(next.bytes);
    return {next.packed.get(), next.bytes};
  }
  if (send.host.shape().contiguous()) return {send.host.address() + moving.posted, next.bytes};
  next.packed = std::make_unique_for_overwrite<std::byte[]>(next.bytes);
  send.host.shape().pack(send.host.address(), moving.posted, {next.packed.get(), next.bytes});
  return {next.packed.get(), next.bytes};
}

void bulk_sender::list_awaited(std::set<int>& peers) const {
  for (const auto& [number, offer] : offered_) peers.insert(offer.peer);
}

void bulk_sender::report_stall(stall_report& report) const {
  for (const auto& [number, offer] : offered_) {
    if (offer.send == nullptr) continue;
    offer.send->blame(report, offer.send->synchronous
                                  ? "is synchronous, and that rank has no receive ready for it"
                                  : "waits for that rank to poll, and to have a receive or room for it");
  }
  for (const outflow& each : moving_) {
    if (each.send != nullptr) each.send->blame(report, each.describe_stop());
  }
}

}  // namespace sidus::detail
