#include "transport/bulk_receiver.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

/// A peer that is not polling may sit on all of these, so beyond them each other peer still gets one.
constexpr std::size_t usual_slots = 64;
/// These are kept for offers that are more urgent than all those under way.
constexpr std::size_t urgent_slots = 8;

bool goes_in_place(const message& offered) {
  return offered.has_ready_receive() && offered.onward.empty() && !offered.receive->is_check();
}

}  // namespace

void bulk_receiver::note_offer(const std::shared_ptr<message>& offered, bool may_relay) {
  if (!offered->onward.empty() &&
      (!may_relay || !staging_.reserve_for_relay(*offered, records_.is_winding_down()))) {
    offered->onward.clear();
    records_.add(offered->peer, {.what = record::kind::decline, .offer = offered->header.offer});
  }
  ungranted_.emplace(offered.get(), offered);
  enqueue(*offered);
}

void bulk_receiver::note_ready(message& matched) {
  if (ungranted_.contains(&matched)) enqueue(matched);
}

void bulk_receiver::enqueue(message& offered) {
  if (!offered.onward.empty() || offered.has_ready_receive()) {
    waiting_[offered.peer].stageable.erase(&offered);
    waiting_[offered.peer].placeable.insert(&offered);
  } else if (!offered.header.synchronous) {
    waiting_[offered.peer].stageable.insert(&offered);
  }
}

void bulk_receiver::give_up_waiting(bool only_inferred) {
  staging_.give_way();
  if (only_inferred) return;
  for (const auto& [offered, owner] : ungranted_) {
    waiting_offers& offers = waiting_[offered->peer];
    if (!offers.placeable.contains(offered)) offers.stageable.insert(offered);
  }
}

void bulk_receiver::grant_offers() {
  if (waiting_.empty()) return staging_.relax();
  // The peers take turns.
  for (bool granted = true; std::exchange(granted, false);) {
    for (auto at = waiting_.begin(); at != waiting_.end();) {
      granted = grant_one(at->second) || granted;
      at = at->second.placeable.empty() && at->second.stageable.empty() ? waiting_.erase(at) : std::next(at);
    }
  }
}

bool bulk_receiver::grant_one(waiting_offers& offers) {
  auto& [placeable, stageable] = offers;
  const bool stages = !stageable.empty() &&
                      (placeable.empty() || by_urgency()(*stageable.begin(), *placeable.begin())) &&
                      staging_.admits(**stageable.begin(), may_be_in_deadlock_);
  offer_queue& queue = stages ? stageable : placeable;
  if (queue.empty() || moving_.size() == network::most_slots) return false;
  message& offered = **queue.begin();
  if (moving_.size() >= usual_slots - urgent_slots &&
      std::ranges::count(moving_, offered.peer, &message::peer) != 0) {
    const auto is_as_urgent = [&](const auto& other) { return other->priority >= offered.priority; };
    if (moving_.size() >= usual_slots || std::ranges::any_of(moving_, is_as_urgent)) return false;
  }

  queue.erase(queue.begin());
  if (!offered.onward.empty()) staging_.end_reservation(offered);
  moving_.push_back(std::move(ungranted_.extract(&offered).mapped()));
  if (free_slots_.empty()) free_slots_.push_back(static_cast<int>(moving_.size()));
  offered.slot = free_slots_.back();
  free_slots_.pop_back();
  offered.has_destination = choose_destination(offered);
  records_.add(offered.peer,
               {.what = record::kind::grant, .origin = offered.slot, .offer = offered.header.offer});
  return true;
}

bool bulk_receiver::choose_destination(message& offered) {
  coherence& values = runtime_.values();
  const auto ask_device = [&](bool direct) {
    offered.for_device = std::make_unique<inflow>(offered.receive->target, direct);
    values.device_at(offered.device).expect(*offered.for_device);
  };
  if (offered.for_device) {
    const inflow::stage answer = offered.for_device->state.load(std::memory_order_acquire);
    if (answer != inflow::stage::over) return answer == inflow::stage::lent;
    offered.for_device.reset();
    offered.device = memory_id::host;
  } else if (data* target = goes_in_place(offered) ? offered.receive->target : nullptr;
             target != nullptr && !target->slow_path && !offered.receive->image &&
             offered.bytes == target->bytes() && offered.bytes > eager_bytes_) {
    offered.device = values.likely_reader(*target);
    if (offered.device != memory_id::host && routes_.reaches(offered.device)) {
      ask_device(true);
      return false;
    }
  }
  if (!goes_in_place(offered) || !handles_.prepare(*offered.receive, offered.bytes).empty()) {
    staging_.allocate(offered, offered.bytes);
  } else if (offered.device != memory_id::host && offered.bytes > offered.chunk_bytes &&
             offered.receive->target->shape.contiguous()) {
    ask_device(false);
  }
  return true;
}

void bulk_receiver::note_verdict(int peer, const record& verdict, std::span<const std::byte> text) {
  const auto judged = std::ranges::find(moving_, verdict.origin, &message::slot);
  if (judged == moving_.end() || (*judged)->peer != peer || !(*judged)->owes_verdict)
    throw error(fmt::format("it ends a value in slot {}, where none is coming", verdict.origin));
  (*judged)->owes_verdict = false;
  (*judged)->verdict.assign(reinterpret_cast<const char*>(text.data()), text.size());
}

int bulk_receiver::top_priority() const {
  int top = std::numeric_limits<int>::min();
  for (const auto& each : moving_) top = std::max(top, each->priority);
  return top;
}

std::vector<std::shared_ptr<message>> bulk_receiver::pump(int top_priority) {
  std::vector<std::shared_ptr<message>> whole;
  std::erase_if(moving_, [&](const std::shared_ptr<message>& each) {
    if (!pump(*each, each->window(top_priority))) return false;
    finish(*whole.emplace_back(each));
    return true;
  });
  return whole;
}

bool bulk_receiver::pump(message& moving, std::size_t window) {
  if (!moving.has_destination) moving.has_destination = choose_destination(moving);
  if (!moving.has_destination) return false;
  bulk_channel& line = routes_.channel_to(moving.peer);
  inflow* const device = moving.for_device.get();
  const memory_id memory = moving.goes_to_device() ? moving.device : memory_id::host;
  while (!moving.pieces.empty() && line.has_ended(moving.pieces.front().started, memory)) {
    const flow::piece& oldest = moving.pieces.front();
    if (oldest.packed)
      moving.receive->host.shape().unpack({oldest.packed.get(), oldest.bytes}, moving.done,
                                          moving.receive->host.address());
    moving.done += oldest.bytes;
    runtime_.stalls().note_activity(clock::now());
    moving.pieces.erase(moving.pieces.begin());
    if (device != nullptr) device->arrived_bytes.store(moving.done, std::memory_order_release);
  }
  while (moving.posted != moving.bytes && moving.pieces.size() < window) {
    flow::piece& next = moving.pieces.emplace_back(
        flow::piece{0, std::min(moving.chunk_bytes, moving.bytes - moving.posted), nullptr});
    std::byte* to = nullptr;
    if (moving.staged) {
      to = moving.staged.bytes().data() + moving.posted;
    } else if (moving.goes_to_device()) {
      to = static_cast<std::byte*>(moving.for_device->copy->copy.address) + moving.posted;
    } else if (moving.receive->host.shape().contiguous()) {
      to = moving.receive->host.address() + moving.posted;
    } else {
      to = (next.packed = std::make_unique_for_overwrite<std::byte[]>(next.bytes)).get();
    }
    next.started = line.receive(moving.peer, moving.slot, {to, next.bytes}, memory);
    moving.posted += next.bytes;
  }
  return moving.done == moving.bytes && !moving.owes_verdict &&
         (device == nullptr || device->state.load(std::memory_order_acquire) != inflow::stage::asked);
}

void bulk_receiver::finish(message& filled) {
  free_slots_.push_back(filled.slot);
  if (filled.goes_to_device()) {
    runtime_.values().claim_device(*filled.receive->target, filled.device);
    --filled.for_device->copy->loans;
  }
  if (filled.verdict.empty()) return;
  filled.header.what = record::kind::failure;
  filled.header.bytes = filled.verdict.size();
  staging_.keep_copy(filled, std::as_bytes(std::span(filled.verdict)));
}

void bulk_receiver::list_owed(std::set<int>& peers) const {
  for (const auto& [offered, owner] : ungranted_) {
    if (offered->receive != nullptr) peers.insert(offered->peer);
  }
}

void bulk_receiver::report_stall(stall_report& report) const {
  for (const auto& each : moving_) {
    if (each->has_ready_receive()) each->receive->blame(report, each->describe_stop());
  }
}

}  // namespace sidus::detail
