#include "transport/bulk_sender.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {

namespace {

/// The device that has written a value which is not on the host.
memory_id origin_of(data& target) {
  const std::lock_guard held(target.lock);
  return target.origin;
}

}  // namespace

void bulk_sender::expect_on_device(const transfer& send) {
  if (!send.image && routes_.may_send_from_device(send.route.peer, *send.target))
    send.target->is_sent_from_device.store(true, std::memory_order_relaxed);
}

bool bulk_sender::keep_on_device(transfer& send, bool starts_tree) {
  const memory_id origin = origin_of(*send.target);
  const bool offers_outlet = !starts_tree && origin != memory_id::host &&
                             routes_.may_send_from_device(send.route.peer, *send.target) &&
                             routes_.has_outlet(origin);
  send.target->is_sent_from_device.store(offers_outlet, std::memory_order_relaxed);
  // The replica is borrowed only once the offer is granted, since tasks may need its room until then.
  if (offers_outlet) send.outlet = origin;
  return offers_outlet || (routes_.through_network().reaches(origin) && borrow_device_copy(send));
}

bool bulk_sender::borrow_device_copy(transfer& send) {
  const auto [origin, source] = coherence::borrow(*send.target);
  if (source == nullptr) return false;
  if (runtime_.values().device_at(origin).has_failed()) {
    --source->loans;
    return false;
  }
  send.loan = source;
  send.lender = origin;
  send.on_device = false;
  return true;
}

offer_details bulk_sender::note_offer(int peer, const departure& offer) {
  outflow& listed = offered_[offer.header.offer] = {flow_for(peer, offer.header, limits_), offer.header.offer,
                                                    offer.send, offer.relayed};
  if (!offer.onward.empty()) listed.branch = std::make_unique<held_message>(offer);
  if (offer.send != nullptr) ++offer.send->holds;
  return routes_.describe_offer(listed.outlet(), listed.comes_from_host());
}

void bulk_sender::note_grant(int peer, const record& grant) {
  const auto offer = offered_.find(grant.offer);
  if (offer == offered_.end() || offer->second.peer != peer)
    throw error(fmt::format("it grants offer {}, which that rank does not have", grant.offer));
  outflow& granted = moving_.emplace_back(std::move(offered_.extract(offer).mapped()));
  granted.slot = grant.origin;
  routes_.open_sender(granted, grant, granted.outlet(), granted.comes_from_host());
  if (granted.route == bulk_route::device ||
      (granted.route == bulk_route::network && routes_.through_network().reaches(granted.outlet())))
    borrow_device_copy(*granted.send);
}

void bulk_sender::note_taken(int peer, const record& taken) {
  const auto about = std::ranges::find(moving_, taken.offer, &outflow::offer);
  if (about == moving_.end() || about->peer != peer)
    throw error(fmt::format("it has taken a part of offer {}, which is not on its way there", taken.offer));
  about->line->hear(taken, {});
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
  if (moving.collect_chunks()) runtime_.stalls().note_activity(clock::now());
  const bool owes_verdict = moving.send != nullptr && moving.owes_verdict;
  const bool is_coming_home = owes_verdict && moving.send->on_device;
  const std::size_t available = is_coming_home ? handles_.follow_home(*moving.send) : moving.bytes;
  if (owes_verdict && !moving.send->on_device) give_verdict(moving);
  while (const std::size_t bytes = moving.next_chunk(window)) {
    if (moving.posted + bytes > available) break;
    moving.line->start(chunk_of(moving, bytes));
    moving.posted += bytes;
  }
  if (moving.done != moving.bytes || moving.owes_verdict) return false;
  if (moving.send == nullptr) return true;
  if (const std::string& problem = moving.line->problem(); !problem.empty() && !moving.send->failed_input)
    moving.send->failed_input = runtime_.failures().add(problem);
  ended_.release(*moving.send);
  return true;
}

void bulk_sender::give_verdict(outflow& moving) {
  transfer& send = *moving.send;
  if (send.loan == nullptr) handles_.hold(send);
  moving.owes_verdict = false;
  records_.add(moving.peer, {.what = record::kind::verdict, .origin = moving.slot},
               send.failed_input ? words_of(*send.failed_input) : std::span<const std::byte>());
}

chunk bulk_sender::chunk_of(outflow& moving, std::size_t bytes) {
  constexpr memory_id host = memory_id::host;
  if (moving.relayed) return {host, moving.relayed->staged.bytes().data(), nullptr, moving.posted, bytes};
  transfer& send = *moving.send;  // NOLINT(clang-analyzer-core.NullDereference): only a relay has no send.
  if (send.loan != nullptr)
    return {send.lender, static_cast<std::byte*>(send.loan->copy.address), nullptr, moving.posted, bytes};
  const bool had_failed = send.failed_input != nullptr;
  handles_.hold(send);
  if (send.failed_input && !had_failed)
    fatal(fmt::format("{}, and rank {} is waiting for it", send.failed_input->message, moving.peer));
  if (!send.failed_input) return {host, send.host.address(), &send.host.shape(), moving.posted, bytes};
  // The receiver counts on so many bytes, and the verdict has told it what they are worth. No later chunk is
  // larger than this one.
  if (!moving.zeros) moving.zeros = std::make_unique<std::byte[]>(bytes);
  return {host, moving.zeros.get(), nullptr, 0, bytes};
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
