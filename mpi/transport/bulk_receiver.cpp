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

/// About what staging adds to a value's way: this long, and the time for its bytes at this speed.
constexpr microseconds staging_latency{200};
constexpr std::size_t staged_bytes_per_microsecond = 2000;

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
  if (!offered->has_ready_receive() && routes_.may_fetch(*offered)) {
    offered->stage_after =
        clock::now() + staging_latency + microseconds(offered->bytes / staged_bytes_per_microsecond);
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
  is_deferring_ = false;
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
  const bool stages =
      !stageable.empty() && (placeable.empty() || by_urgency()(*stageable.begin(), *placeable.begin())) &&
      is_due_for_staging(**stageable.begin()) && staging_.admits(**stageable.begin(), may_be_in_deadlock_);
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
  if (choose_destination(offered)) routes_.open_receiver(offered);
  return true;
}

bool bulk_receiver::is_due_for_staging(const message& offered) {
  if (offered.stage_after == clock::time_point{} || clock::now() >= offered.stage_after) return true;
  // Two ranks that each send and then receive have nothing to wait for.
  if (may_be_in_deadlock_(offered) && !runtime_.threads().any_working()) return true;
  is_deferring_ = true;
  return false;
}

bool bulk_receiver::choose_device(message& offered) {
  data& target = *offered.receive->target;
  offered.device = runtime_.values().likely_reader(target);
  memory_id fetcher = offered.device;
  // The tasks that read it may not have been submitted yet. But the program may be about to look at memory of
  // its own on the host, or at a handle that it has never had on a device.
  if (fetcher == memory_id::host && !target.root->borrowed) {
    fetcher = target.home != memory_id::host ? target.home : target.origin;
    if (fetcher == memory_id::host && offered.is_inferred() && runtime_.workers().device_count() != 0)
      fetcher = memory_id{1};
  }
  offered.is_fetched_by_device = fetcher != memory_id::host && !target.interface->manages_devices &&
                                 routes_.can_fetch_to(fetcher, offered);
  if (offered.is_fetched_by_device) offered.device = fetcher;
  return offered.is_fetched_by_device || routes_.through_network().reaches(offered.device);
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
    if (choose_device(offered)) {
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

message& bulk_receiver::moving_in(int peer, int slot) const {
  const auto found = std::ranges::find(moving_, slot, &message::slot);
  if (found == moving_.end() || (*found)->peer != peer || !(*found)->line)
    throw error(fmt::format("it is about a value in slot {}, where none is coming", slot));
  return **found;
}

void bulk_receiver::note_chunk(int peer, const record& header, std::span<const std::byte> payload) {
  moving_in(peer, header.origin).line->hear(header, payload);
}

void bulk_receiver::note_verdict(int peer, const record& verdict, std::span<const std::byte> text) {
  message& judged = moving_in(peer, verdict.origin);
  if (!std::exchange(judged.owes_verdict, false))
    throw error(fmt::format("it has a verdict on the value in slot {}, which needs none", verdict.origin));
  judged.verdict.assign(reinterpret_cast<const char*>(text.data()), text.size());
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
  if (!moving.line) {
    if (!choose_destination(moving)) return false;
    routes_.open_receiver(moving);
  }
  inflow* const device = moving.for_device.get();
  if (moving.collect_chunks()) {
    runtime_.stalls().note_activity(clock::now());
    if (device != nullptr) device->arrived_bytes.store(moving.done, std::memory_order_release);
  }
  while (const std::size_t bytes = moving.next_chunk(window)) {
    moving.line->start(chunk_of(moving, bytes));
    moving.posted += bytes;
  }
  return moving.done == moving.bytes && !moving.owes_verdict &&
         (device == nullptr || device->state.load(std::memory_order_acquire) != inflow::stage::asked);
}

chunk bulk_receiver::chunk_of(const message& moving, std::size_t bytes) {
  if (moving.staged) return {memory_id::host, moving.staged.bytes().data(), nullptr, moving.posted, bytes};
  if (moving.goes_to_device()) {
    return {moving.device, static_cast<std::byte*>(moving.for_device->copy->copy.address), nullptr,
            moving.posted, bytes};
  }
  const host_lease& host = moving.receive->host;
  return {memory_id::host, host.address(), &host.shape(), moving.posted, bytes};
}

void bulk_receiver::finish(message& filled) {
  free_slots_.push_back(filled.slot);
  if (filled.verdict.empty()) filled.verdict = filled.line->problem();
  filled.line.reset();
  if (filled.goes_to_device()) {
    filled.receive->received_bytes = filled.bytes;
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
