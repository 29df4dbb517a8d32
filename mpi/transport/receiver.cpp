#include "transport/receiver.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t strays_named = 3;

using stray_list = std::vector<std::pair<channel, const message*>>;

std::string describe_stray(const channel& route, const message& kept) {
  return fmt::format("\"{}\" from rank {}{}", kept.name, route.peer, describe_tag(route));
}

bool comes_before(const channel& left, const channel& right) {
  return std::tie(left.peer, left.space, left.tag) < std::tie(right.peer, right.space, right.tag);
}

/// The messages that may have been meant for a receive: those of its peer. `strays` is sorted.
std::string near_misses(const channel& wanted, const stray_list& strays) {
  const auto of_peer =
      std::ranges::equal_range(strays, wanted.peer, {}, [](const auto& stray) { return stray.first.peer; });
  std::string text;
  for (std::size_t count = 0; const auto& [route, kept] : of_peer) {
    if (count++ == strays_named) return text + " and more";
    text += fmt::format("{} {}", text.empty() ? "; what came instead is" : ",", describe_stray(route, *kept));
  }
  return text;
}

}  // namespace

void report_swap(engine& runtime, const data& target, int owner) {
  (void)runtime.failures().add(
      located(target.where,
              fmt::format("rank {} writes \"{}\" before a read that this rank submits before a write; the "
                          "ranks submit their tasks in different orders, or this one has skipped a write",
                          owner, target.name)));
}

void receiver::note_submitted(transfer& receive) {
  if (receive.matched) return;
  const bool may_queue = receive.route.peer == any_source || !queued_.empty();
  if (!may_queue || !enqueue(receive)) post(receive);
}

void receiver::note_ready(transfer& receive) {
  receive.ready = true;
  if (receive.is_check()) resolve_check(receive);
  if (!receive.matched) return;
  bulk_.note_ready(*receive.matched);
  deliver_if_possible(receive);
}

void receiver::post(transfer& receive) {
  receive.matched = receive.route.inferred() ? matcher_.post_at({receive.route, receive.number}, &receive)
                                             : matcher_.post(receive.route, &receive);
  if (!receive.matched) return;
  receive.stamp = receive.matched->header.stamp;
  if (receive.matched->header.what == record::kind::forwarded) return follow_tree(receive);
  receive.matched->receive = &receive;
}

void receiver::follow_tree(transfer& receive) {
  receive.route = tree_channel(receive.route.peer);
  receive.number = receive.stamp;
  receive.matched = matcher_.post_at({receive.route, receive.number}, &receive);
  if (receive.matched) receive.matched->receive = &receive;
}

bool receiver::enqueue(transfer& receive) {
  const channel wanted = receive.route;
  const std::pair key(wanted.space, wanted.tag);
  if (wanted.peer != any_source && !queued_.contains(key)) return false;
  queued_[key].push_back(&receive);
  int source = wanted.peer;
  std::uint64_t earliest = ~std::uint64_t{0};
  for (int peer = 0; wanted.peer == any_source && peer != ranks_; ++peer) {
    const auto* next = matcher_.next_message({wanted.tag, peer, wanted.space});
    if (next == nullptr || (*next)->arrival > earliest) continue;
    earliest = (*next)->arrival;
    source = peer;
  }
  if (source != any_source) match_queued({wanted.tag, source, wanted.space});
  return true;
}

void receiver::match_queued(channel from) {
  const auto found = queued_.find({from.space, from.tag});
  if (found == queued_.end()) return;
  std::deque<transfer*>& queue = found->second;
  const auto take = [&](const auto& place) {
    transfer& receive = **place;
    queue.erase(place);
    receive.route.peer = from.peer;
    post(receive);
    if (receive.ready) note_ready(receive);
  };
  while (!queue.empty()) {
    const auto fitting = matcher_.next_message(from) == nullptr
                             ? queue.end()
                             : std::ranges::find_if(queue, [&](const transfer* each) {
                                 return each->route.peer == any_source || each->route.peer == from.peer;
                               });
    if (fitting != queue.end()) {
      take(fitting);
    } else if (queue.front()->route.peer != any_source) {
      from.peer = queue.front()->route.peer;
      take(queue.begin());
    } else {
      return;
    }
  }
  queued_.erase(found);
}

void receiver::accept(int peer, parsed_record&& arrived) {
  const record& header = arrived.header;
  const bool whole = header.what != record::kind::offer;
  std::shared_ptr<message> kept;
  const auto keep = [&] {
    if (kept) return kept;
    kept = std::make_shared<message>();
    static_cast<flow&>(*kept) = flow_for(peer, header, options_.limits);
    kept->header = header;
    kept->name = arrived.name;
    kept->onward = std::move(arrived.onward);
    kept->arrived = whole;
    kept->arrival = ++arrivals_;
    if (whole) {
      staging_.keep_copy(*kept, arrived.payload);
    } else {
      kept->details = payload_as<offer_details>(arrived.payload);
    }
    return kept;
  };
  if (whole && !arrived.onward.empty()) relays_.relay(keep());
  const channel route{header.tag, header.origin, header.space};
  transfer* receive = route.inferred() ? matcher_.arrive_at({route, header.number}, keep)
                                       : matcher_.arrive(route, header.number, header.ends_run, keep);
  const bool is_forwarded = header.what == record::kind::forwarded;
  if (whole && !is_forwarded) {
    runtime_.counts().messages().received.count(header.bytes);
    trace_arrival(peer, header, receive);
  }
  if (receive != nullptr) {
    // A tree's message has no stamp, and the receive keeps that of the record which held its place.
    if (header.stamp != 0) receive->stamp = header.stamp;
    if (is_forwarded) {
      follow_tree(*receive);
      if (receive->ready) note_ready(*receive);
      return;
    }
    if (whole && receive->ready && !receive->is_check())
      return deliver(*receive, header.what, arrived.payload);
    (receive->matched = keep())->receive = receive;
    deliver_if_possible(*receive);
  }
  if (!whole) bulk_.note_offer(kept, options_.relays);
  if (receive == nullptr && !queued_.empty()) match_queued(route);
}

void receiver::accept_filled(const std::shared_ptr<message>& filled) {
  transfer* receive = filled->receive;
  runtime_.counts().messages().received.count(filled->bytes);
  trace_arrival(filled->peer, filled->header, receive);
  if (!filled->staged)
    return ended_.add(*receive, filled->goes_to_device() ? nullptr : handles_.finish(*receive, {}));
  filled->arrived = true;
  filled->header.has_verdict = false;
  relays_.relay(filled);
  if (receive != nullptr) deliver_if_possible(*receive);
}

void receiver::deliver_if_possible(transfer& receive) {
  if (!receive.ready || !receive.matched || !receive.matched->arrived) return;
  if (receive.is_check()) return note_stale_copy(receive);
  // The message ends here, on the poller, unless a relay still needs it.
  const std::shared_ptr<message> whole = std::move(receive.matched);
  trace_arrival(whole->peer, whole->header, &receive);
  if (whole->onward.empty()) whole->staged.refund();
  deliver(receive, whole->header.what, whole->staged.bytes());
}

void receiver::deliver(transfer& receive, record::kind what, std::span<const std::byte> payload) {
  if (what == record::kind::failure || what == record::kind::cancelled) {
    receive.host = {};
    return ended_.add(receive, runtime_.failures().add_received(
                                   std::string(reinterpret_cast<const char*>(payload.data()), payload.size()),
                                   what == record::kind::cancelled ? cancelled_cause() : nullptr));
  }
  if (what == record::kind::absent) {
    const std::string text = fmt::format("\"{}\" had no value when it came from rank {}; write it first",
                                         receive.target->name, receive.route.peer);
    const auto why = std::make_shared<failure>(located(receive.self->where, text), nullptr);
    why->absent_from = receive.target;
    coherence::mark_failed(*receive.target, why);
    return ended_.add(receive);
  }
  std::string problem = handles_.prepare(receive, payload.size());
  if (problem.empty()) receive.host.shape().unpack(payload, 0, receive.host.address());
  ended_.add(receive, handles_.finish(receive, std::move(problem)));
}

void receiver::resolve_check(transfer& check) {
  reuse& read = *check.reuses->read;
  if (check.matched) return;
  if (read.awaits_notice()) {
    read.waiting = &check;
    return;
  }
  matcher_.unmatched_receives().erase({check.route, check.number});
  check.reuses->has_found_stale = read.heard != copy_state::current;
  ended_.add(check);
}

void receiver::note_stale_copy(transfer& check) {
  *check.reuses->imbalance += check.reuses->correction;
  check.reuses->has_found_stale = true;
  if (check.reuses->evidence->add(swap_evidence::found_stale))
    report_swap(runtime_, *check.target, check.route.peer);
  reuses_.withdraw(check.route, check.reuses->read);
  ended_.add(check);
}

void receiver::fail_waiting(bool only_inferred) {
  const char* const problem = only_inferred
                                  ? "it was never sent; the ranks submit different tasks, or one has "
                                    "skipped a task that concerns it"
                                  : "the cluster is ending, and it was never sent";
  std::erase_if(matcher_.unmatched_receives(), [&](const auto& entry) {
    transfer& receive = *entry.second;
    if (!receive.ready || (only_inferred && !receive.route.inferred())) return false;
    ended_.add(receive, handles_.finish(receive, problem));
    return true;
  });
}

void receiver::trace_arrival(int peer, const record& header, const transfer* receive) {
  if (recorder* trace = runtime_.trace())
    trace->arrived({options_.traced_as, peer, header.offer},
                   receive != nullptr && receive->ready ? receive->self : nullptr);
}

std::optional<std::uint64_t> receiver::next_stamp(const channel& from) const {
  const auto* next = matcher_.next_message(from);
  return next != nullptr ? std::optional((*next)->header.stamp) : std::nullopt;
}

std::vector<const transfer*> receiver::waiting() const {
  std::vector<const transfer*> receives;
  for (const auto& [position, receive] : matcher_.unmatched_receives()) receives.push_back(receive);
  for (const auto& [tag, queue] : queued_) receives.insert(receives.end(), queue.begin(), queue.end());
  std::erase_if(receives, [](const transfer* each) { return !each->ready; });
  return receives;
}

std::vector<std::string> receiver::unmatched_messages(bool only_inferred) const {
  std::vector<std::string> texts;
  for (const auto& [position, kept] : matcher_.unmatched_messages()) {
    const channel& route = position.first;
    if (only_inferred && !route.inferred()) continue;
    texts.push_back(located_on_rank(fmt::format(
        "{} was never received{}", describe_stray(route, *kept),
        route.inferred()
            ? "; this rank has skipped a task that concerns it, or the ranks submit different tasks"
            : "")));
  }
  return texts;
}

void receiver::report_stall(stall_report& report) const {
  stray_list strays;
  for (const auto& [position, kept] : matcher_.unmatched_messages())
    strays.emplace_back(position.first, kept.get());
  std::ranges::sort(strays, comes_before, &stray_list::value_type::first);
  for (const auto& [route, kept] : strays)
    report.note(describe_stray(route, *kept) + " has arrived, but no receive is posted for it");

  // One that is not ready is behind some other cause.
  std::vector<const transfer*> receives = waiting();
  std::ranges::sort(receives, comes_before, &transfer::route);
  for (const transfer* receive : receives) {
    receive->blame(report,
                   fmt::format("has no message{}{}", near_misses(receive->route, strays),
                               receive->route.inferred()
                                   ? "; if the ranks submit different tasks, SIDUS_CHECK=1 may say where"
                                   : ""));
  }
}

}  // namespace sidus::detail
