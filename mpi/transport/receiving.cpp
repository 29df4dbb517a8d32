// The transport's receives: matching, grants, staging, and the chunks that arrive.

#include <fmt/core.h>

#include <limits>

#include "base/diagnostics.hpp"
#include "transport/transport.hpp"

namespace sidus::detail {
namespace {

/// A peer that is not polling may sit on all of these, so beyond them each other peer still gets one.
constexpr std::size_t usual_slots = 64;
/// These are kept for offers that are more urgent than all those under way.
constexpr std::size_t urgent_slots = 8;
/// Staging takes at most this fraction of the host's budget, which is there for tasks.
constexpr std::size_t staging_fraction = 4;
/// A value is staged whatever its size, if the budget has room, until this many of its size are.
constexpr std::size_t large_values_staged = 4;
/// What is relayed leaves again soon, and spares its owner a send, so it may take this many times the usual.
constexpr std::size_t relay_staging_factor = 8;
/// Ranks may be waiting for each other's sends to end, so if nothing runs for this long, more is staged.
constexpr std::chrono::milliseconds cramped_limit{500};
/// Without a sign of that, this rank is more likely waiting for another's long task.
constexpr int cramped_rounds_without_a_sign = 8;

bool goes_in_place(const message& offered) {
  return offered.receive != nullptr && offered.receive->ready && offered.onward.empty() &&
         !offered.receive->is_check();
}

/// Until its receive is submitted, nobody knows whether the tasks before it leave room in a strict budget. A
/// message that the program has sent itself is staged all the same, since its sender may be waiting.
bool may_crowd_tasks(const message& offered, const host_memory& memory) {
  return offered.receive == nullptr && offered.header.space % 4 != 0 && memory.is_strict();
}

}  // namespace

void transport::post_receive(transfer& receive) {
  receive.matched = receive.route.inferred() ? matcher_.post_at({receive.route, receive.number}, &receive)
                                             : matcher_.post(receive.route, &receive);
  if (!receive.matched) return;
  receive.matched->receive = &receive;
  receive.stamp = receive.matched->header.stamp;
}

void transport::note_receive(transfer& receive, bool ready) {
  if (!ready) {
    if (receive.matched) return;
    const bool may_queue = receive.route.peer == any_source || !queued_receives_.empty();
    if (!may_queue || !queue_receive(receive)) post_receive(receive);
    return;
  }
  receive.ready = true;
  if (receive.is_check()) resolve_reuse(receive);
  if (receive.matched && ungranted_.contains(receive.matched.get())) enqueue_offer(receive.matched);
  deliver_if_possible(receive);
}

void transport::accept(int peer, const record& header, std::vector<hop> onward, std::string_view name,
                       std::span<const std::byte> payload) {
  const bool whole = header.what != record::kind::offer;
  std::shared_ptr<message> kept;
  const auto keep = [&] {
    if (kept) return kept;
    kept = std::make_shared<message>();
    static_cast<flow&>(*kept) = flow_for(peer, header);
    kept->header = header;
    kept->name = name;
    kept->onward = std::move(onward);
    kept->arrived = whole;
    kept->arrival = ++arrivals_;
    if (whole) {
      kept->staged.allocate(payload.size(), runtime_.host(), staged_bytes_);
      std::ranges::copy(payload, kept->staged.bytes().begin());
    }
    return kept;
  };
  if (whole && !onward.empty()) relay(keep());
  const channel route{header.tag, header.origin, header.space};
  transfer* receive = route.inferred() ? matcher_.arrive_at({route, header.number}, keep)
                                       : matcher_.arrive(route, header.number, header.ends_run, keep);
  if (receive != nullptr) receive->stamp = header.stamp;
  if (whole) count_arrival(peer, header, receive);
  if (receive != nullptr && whole && receive->ready && !receive->is_check())
    return deliver(*receive, header.what, payload);
  if (receive != nullptr) {
    (receive->matched = keep())->receive = receive;
    deliver_if_possible(*receive);
  }
  if (!whole && !kept->onward.empty()) accept_or_decline_relay(*kept);
  if (!whole) enqueue_offer(kept);
  if (receive == nullptr && !queued_receives_.empty()) match_queued_receives(route);
}

void transport::accept_or_decline_relay(message& offered) {
  if (winding_down_ || has_staging_room(offered.bytes, may_crowd_tasks(offered, runtime_.host())
                                                           ? 0
                                                           : relay_staging_factor * usual_staging_bytes)) {
    reserved_bytes_ += offered.bytes;
    return;
  }
  offered.onward.clear();
  (void)add_record(offered.peer, {.what = record::kind::decline, .offer = offered.header.offer}, {}, {}, 0);
}

void transport::enqueue_offer(const std::shared_ptr<message>& offered) {
  ungranted_.emplace(offered.get(), offered);
  if (!offered->onward.empty() || (offered->receive != nullptr && offered->receive->ready)) {
    waiting_[offered->peer].stageable.erase(offered.get());
    waiting_[offered->peer].placeable.insert(offered.get());
  } else if (!offered->header.synchronous) {
    waiting_[offered->peer].stageable.insert(offered.get());
  }
}

/// With no `usual_bytes`, there is only the room that breaks a deadlock.
bool transport::has_staging_room(std::size_t bytes, std::size_t usual_bytes) const {
  const host_memory& memory = runtime_.host();
  const std::size_t wanted = staged_bytes_ + reserved_bytes_ + bytes;
  const std::size_t most =
      std::min(memory.budget().aim / staging_fraction, std::max(usual_bytes, large_values_staged * bytes));
  return wanted <= leeway_ ||
         (usual_bytes != 0 && wanted <= most && runtime_.admissions().has_spare(reserved_bytes_ + bytes));
}

/// Whether the offer's sender may be waiting for it to leave, while this rank is waiting for that sender.
bool transport::may_be_deadlocked_by(const message& offered) {
  // Inferred transfers follow one order on all ranks, in which the oldest can always go.
  if (offered.header.space % 4 != 0) return false;
  return !offered_.empty() || !held_.empty() ||
         std::ranges::any_of(matcher_.unmatched_receives(), [&](const auto& entry) {
           return entry.second->ready && entry.second->route.peer == offered.peer;
         });
}

bool transport::may_stage(const message& offered) {
  if (has_staging_room(offered.bytes, may_crowd_tasks(offered, runtime_.host()) ? 0 : usual_staging_bytes)) {
    cramped_.reset();
    return true;
  }
  const thread_registry& threads = runtime_.room().threads;
  if (!cramped_) cramped_.emplace(threads, cramped_limit);
  if (!cramped_->has_run_out()) return false;
  cramped_.emplace(threads, cramped_limit);
  if (std::exchange(finished_when_cramped_, threads.finished()) != threads.finished()) cramped_rounds_ = 0;
  if (++cramped_rounds_ < cramped_rounds_without_a_sign && !may_be_deadlocked_by(offered)) return false;
  cramped_rounds_ = 0;
  leeway_ = std::max(2 * staged_bytes_, staged_bytes_ + reserved_bytes_ + offered.bytes);
  return false;
}

void transport::grant_offers() {
  if (waiting_.empty()) {
    if (staged_bytes_ == 0) leeway_ = 0;
    return cramped_.reset();
  }
  // The peers take turns.
  for (bool granted = true; std::exchange(granted, false);) {
    for (auto at = waiting_.begin(); at != waiting_.end();) {
      granted = grant_one(at->second) || granted;
      at = at->second.placeable.empty() && at->second.stageable.empty() ? waiting_.erase(at) : std::next(at);
    }
  }
}

bool transport::grant_one(waiting_offers& offers) {
  auto& [placeable, stageable] = offers;
  const bool stages = !stageable.empty() &&
                      (placeable.empty() || by_urgency()(*stageable.begin(), *placeable.begin())) &&
                      may_stage(**stageable.begin());
  offer_queue& queue = stages ? stageable : placeable;
  if (queue.empty() || inflows_.size() == network::most_slots) return false;
  message& offered = **queue.begin();
  if (inflows_.size() >= usual_slots - urgent_slots &&
      std::ranges::count(inflows_, offered.peer, &message::peer) != 0) {
    const auto is_as_urgent = [&](const auto& other) { return other->priority >= offered.priority; };
    if (inflows_.size() >= usual_slots || std::ranges::any_of(inflows_, is_as_urgent)) return false;
  }

  queue.erase(queue.begin());
  if (!offered.onward.empty()) reserved_bytes_ -= offered.bytes;
  inflows_.push_back(std::move(ungranted_.extract(&offered).mapped()));
  if (free_slots_.empty()) free_slots_.push_back(static_cast<int>(inflows_.size()));
  offered.slot = free_slots_.back();
  free_slots_.pop_back();
  offered.has_destination = choose_destination(offered);
  (void)add_record(offered.peer,
                   {.what = record::kind::grant, .origin = offered.slot, .offer = offered.header.offer}, {},
                   {}, 0);
  return true;
}

/// Returns false while a device has yet to say whether it lends a buffer.
bool transport::choose_destination(message& offered) {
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
             offered.bytes == target->bytes() && !rides_in_record(*target)) {
    offered.device = values.likely_reader(*target);
    if (options_.cuda_aware && offered.device != memory_id::host &&
        values.device_at(offered.device).kind() == processor::cuda) {
      ask_device(true);
      return false;
    }
  }
  if (!goes_in_place(offered) || !prepare_destination(*offered.receive, offered.bytes).empty()) {
    offered.staged.allocate(offered.bytes, runtime_.host(), staged_bytes_);
  } else if (offered.device != memory_id::host && offered.bytes > offered.chunk_bytes &&
             offered.receive->target->shape.contiguous()) {
    ask_device(false);
  }
  return true;
}

bool transport::pump(message& moving) {
  if (!moving.has_destination) moving.has_destination = choose_destination(moving);
  if (!moving.has_destination) return false;
  inflow* const device = moving.for_device.get();
  const bool direct = device != nullptr && device->direct;
  while (!moving.pieces.empty() && line_->has_ended(moving.pieces.front().started)) {
    const flow::piece& oldest = moving.pieces.front();
    if (oldest.packed)
      moving.receive->host.shape().unpack({oldest.packed.get(), oldest.bytes}, moving.done,
                                          moving.receive->host.address());
    moving.done += oldest.bytes;
    runtime_.stalls().note_activity(clock::now());
    moving.pieces.erase(moving.pieces.begin());
    if (device != nullptr) device->arrived_bytes.store(moving.done, std::memory_order_release);
  }
  while (moving.posted != moving.bytes && moving.pieces.size() < window(moving)) {
    flow::piece& next = moving.pieces.emplace_back(
        flow::piece{0, std::min(moving.chunk_bytes, moving.bytes - moving.posted), nullptr});
    std::byte* to = nullptr;
    if (moving.staged) {
      to = moving.staged.bytes().data() + moving.posted;
    } else if (direct) {
      to = static_cast<std::byte*>(device->copy->copy.address) + moving.posted;
    } else if (moving.receive->host.shape().contiguous()) {
      to = moving.receive->host.address() + moving.posted;
    } else {
      to = (next.packed = std::make_unique_for_overwrite<std::byte[]>(next.bytes)).get();
    }
    next.started = line_->receive_chunk(moving.peer, moving.slot, {to, next.bytes});
    moving.posted += next.bytes;
  }
  return moving.done == moving.bytes && !moving.owes_verdict &&
         (device == nullptr || device->state.load(std::memory_order_acquire) != inflow::stage::asked);
}

void transport::finish_inflow(const std::shared_ptr<message>& filled) {
  free_slots_.push_back(filled->slot);
  transfer* receive = filled->receive;
  count_arrival(filled->peer, filled->header, receive);
  const bool direct = filled->for_device && filled->for_device->direct;
  if (direct) {
    runtime_.values().claim_device(*receive->target, filled->device);
    --filled->for_device->copy->loans;
  }
  if (!filled->verdict.empty()) {
    filled->header.what = record::kind::failure;
    filled->header.bytes = filled->verdict.size();
    filled->staged.allocate(filled->verdict.size(), runtime_.host(), staged_bytes_);
    std::ranges::copy(std::as_bytes(std::span(filled->verdict)), filled->staged.bytes().begin());
  }
  if (!filled->staged) return direct ? end(*receive, nullptr) : finish_receive(*receive, {});
  filled->arrived = true;
  filled->header.has_verdict = false;
  relay(filled);
  if (receive != nullptr) deliver_if_possible(*receive);
}

void transport::deliver_if_possible(transfer& receive) {
  if (!receive.ready || !receive.matched || !receive.matched->arrived) return;
  if (receive.is_check()) return note_stale_copy(receive);
  // The message ends here, on the poller, unless a relay still needs it.
  const std::shared_ptr<message> whole = std::move(receive.matched);
  trace_arrival(whole->peer, whole->header, &receive);
  if (whole->onward.empty()) whole->staged.refund();
  deliver(receive, whole->header.what, whole->staged.bytes());
}

void transport::deliver(transfer& receive, record::kind what, std::span<const std::byte> payload) {
  if (what == record::kind::failure || what == record::kind::cancelled) {
    receive.host = {};
    return end(receive, runtime_.failures().add_received(
                            std::string(reinterpret_cast<const char*>(payload.data()), payload.size()),
                            what == record::kind::cancelled ? cancelled_cause() : nullptr));
  }
  if (what == record::kind::absent) {
    const std::string text = fmt::format("\"{}\" had no value when it came from rank {}; write it first",
                                         receive.target->name, receive.route.peer);
    const auto why = std::make_shared<failure>(located(receive.self->where, text), nullptr);
    why->absent_from = receive.target;
    coherence::mark_failed(*receive.target, why);
    return end(receive, nullptr);
  }
  std::string problem = prepare_destination(receive, payload.size());
  if (problem.empty()) receive.host.shape().unpack(payload, 0, receive.host.address());
  finish_receive(receive, std::move(problem));
}

std::string transport::prepare_destination(transfer& receive, std::size_t bytes) {
  data& target = *receive.target;
  const std::size_t room = receive.image     ? receive.image->capacity()
                           : target.is_array ? target.bytes()
                                             : bytes;
  if (bytes > room || (bytes < room && !receive.may_be_short && !receive.image))
    return fmt::format("the message has {} bytes, but the handle has {}", bytes, room);
  receive.received_bytes = bytes;
  try {
    receive.host = host_lease::to_receive(runtime_.values(), target, receive.image.get(), bytes);
  } catch (const std::exception& problem) {
    return problem.what();
  }
  return {};
}

void transport::finish_receive(transfer& receive, std::string problem) {
  try {
    if (problem.empty()) {
      receive.host.commit();
      runtime_.values().measure(*receive.target);
    }
  } catch (...) {
    problem = "unpacking it failed: " + text_of(std::current_exception());
  }
  receive.host = {};
  if (problem.empty()) return end(receive, nullptr);
  end(receive,
      runtime_.failures().add(located(
          receive.self->where, fmt::format("cannot receive \"{}\" from rank {}{}: {}", receive.target->name,
                                           receive.route.peer, describe_tag(receive.route), problem))));
}

void transport::fail_waiting_receives(bool only_inferred) {
  std::erase_if(matcher_.unmatched_receives(), [&](const auto& entry) {
    transfer& receive = *entry.second;
    if (!receive.ready || (only_inferred && !receive.route.inferred())) return false;
    finish_receive(receive, only_inferred ? "it was never sent; the ranks submit different tasks, or one has "
                                            "skipped a task that concerns it"
                                          : "the cluster is ending, and it was never sent");
    return true;
  });
  for (transfer* send : reuses_.waiting_sends()) end(*send, nullptr);
  leeway_ = std::numeric_limits<std::size_t>::max();
  for (const auto& [offered, owner] : ungranted_) {
    if (only_inferred || waiting_[offered->peer].placeable.contains(offered)) continue;
    waiting_[offered->peer].stageable.insert(offered);
  }
}

}  // namespace sidus::detail
