#include "receive_queue.hpp"

#include <algorithm>
#include <array>
#include <mutex>

namespace sidus::detail::capi {

void receive_queue::send_name(const communicator& ranks, int rank) {
  if (port_->may_call_mpi() && !is_paused_by_this_thread()) {
    const auto held = enter_mpi();
    ranks.names->send_to(rank);
  } else {
    const std::lock_guard held(lock_);
    watch_for(ranks).names_to_send.push_back(rank);
  }
}

void receive_queue::submit(place& where, transfer& receive, const communicator& ranks, int source) {
  where.receive_ = &receive;
  start_list released;
  {
    const std::lock_guard held(lock_);
    if (lines_.empty() && source != any_source && ranks.space_of(source))
      return hand_over(where, ranks, source, released);
    enqueue(where, ranks, source, receive.route.tag);
    advance(ranks, receive.route.tag, released);
  }
  start(released);
}

bool receive_queue::delays_start(place& where, node& started) {
  const std::lock_guard held(lock_);
  where.started_ = &started;
  return where.number_ != 0;
}

void receive_queue::reserve(place& where, const communicator& ranks, int source, std::int64_t tag) {
  const std::lock_guard held(lock_);
  enqueue(where, ranks, source, tag);
}

std::optional<std::uint64_t> receive_queue::next_stamp(const place& reserved, bool is_exact) {
  const communicator& ranks = *reserved.ranks_;
  if (!ranks.space_of(reserved.source_)) ranks.names->receive();
  const std::lock_guard held(lock_);
  if (!ranks.space_of(reserved.source_) || !is_next(reserved, reserved.source_)) return std::nullopt;
  const transport& carrier = port_->carrier();
  const std::optional<std::uint64_t> next =
      carrier.next_stamp(ranks.channel_from(reserved.source_, reserved.tag_));
  // The transport does not say while it has submissions to read, and those count as moving.
  if (!next && is_exact && !carrier.outlook().moves_by_itself) return 0;
  return next;
}

void receive_queue::release(place& reserved, transfer* receive) {
  start_list released;
  {
    const std::lock_guard held(lock_);
    const communicator& ranks = *reserved.ranks_;
    if (receive != nullptr) {
      receive->route = ranks.channel_from(reserved.source_, reserved.tag_);
      port_->carrier().submit(*receive);
    }
    dequeue(reserved);
    advance(ranks, reserved.tag_, released);
  }
  start(released);
}

void receive_queue::start(const start_list& released) {
  for (const auto& [receive, self] : released) receive->start(*self, nullptr);
}

void receive_queue::enqueue(place& where, const communicator& ranks, int source, std::int64_t tag) {
  where.ranks_ = ranks.shared_from_this();
  where.tag_ = tag;
  where.source_ = source;
  where.number_ = ++last_number_;
  lines_[{ranks.space, tag, source}].push_back(&where);
  if (ranks.names && where.receive_ != nullptr) ranks.names->count_awaiting(source, 1);
  ++queued_;
}

void receive_queue::dequeue(place& where) {
  const auto line = lines_.find({where.ranks_->space, where.tag_, where.source_});
  line->second.erase(std::ranges::find(line->second, &where));
  if (line->second.empty()) lines_.erase(line);
  if (where.ranks_->names && where.receive_ != nullptr)
    where.ranks_->names->count_awaiting(where.source_, -1);
  where.number_ = 0;
  --queued_;
}

receive_queue::place* receive_queue::first_in(const communicator& ranks, std::int64_t tag, int source) {
  const auto line = lines_.find({ranks.space, tag, source});
  return line != lines_.end() ? line->second.front() : nullptr;
}

bool receive_queue::is_next(const place& where, int source) {
  return std::ranges::all_of(std::array{source, any_source}, [&](int line) {
    const place* first = first_in(*where.ranks_, where.tag_, line);
    return first == nullptr || first->number_ >= where.number_;
  });
}

void receive_queue::hand_over(place& where, const communicator& ranks, int source, start_list& released) {
  transfer& receive = *where.receive_;
  if (source != any_source) receive.route = ranks.channel_from(source, receive.route.tag);
  port_->carrier().submit(receive);
  if (where.started_ != nullptr) released.emplace_back(&receive, where.started_);
  if (where.number_ != 0) dequeue(where);
}

void receive_queue::advance(const communicator& ranks, std::int64_t tag, start_list& released) {
  for (bool has_moved = true; std::exchange(has_moved, false);) {
    place* oldest = nullptr;
    auto line = lines_.lower_bound({ranks.space, tag, any_source});
    while (line != lines_.end() && line->first < line_key(ranks.space, tag, ranks.size)) {
      place& first = *(line++)->second.front();
      if (oldest == nullptr || first.number_ < oldest->number_) oldest = &first;
      if (first.receive_ == nullptr || first.source_ == any_source || !is_next(first, first.source_))
        continue;
      if (ranks.space_of(first.source_)) {
        hand_over(first, ranks, first.source_, released);
        has_moved = true;
      } else {
        watch_for(ranks).unnamed.insert(tag);
      }
    }
    place* const wildcard = first_in(ranks, tag, any_source);
    if (wildcard != nullptr && ranks.names) {
      watch_for(ranks).wildcards.insert(tag);
    } else if (wildcard != nullptr && wildcard == oldest && !has_moved) {
      hand_over(*wildcard, ranks, any_source, released);
      has_moved = true;
    }
  }
}

void receive_queue::match_wildcard(const communicator& ranks, std::int64_t tag, start_list& released) {
  place* const wildcard = first_in(ranks, tag, any_source);
  for (int step = 0; wildcard != nullptr && step != ranks.size; ++step) {
    // The search starts at another rank each time, so that none is starved.
    const auto source = static_cast<int>((wildcard->number_ + static_cast<unsigned>(step)) %
                                         static_cast<unsigned>(ranks.size));
    if (!ranks.space_of(source) || !is_next(*wildcard, source) ||
        !port_->carrier().next_stamp(ranks.channel_from(source, tag)))
      continue;
    hand_over(*wildcard, ranks, source, released);
    return advance(ranks, tag, released);
  }
}

receive_queue::watch& receive_queue::watch_for(const communicator& ranks) {
  if (!polling_) polling_.emplace(port_->carrier());
  is_watching_ = true;
  return watches_.try_emplace(ranks.space, watch{ranks.shared_from_this()}).first->second;
}

bool receive_queue::after_poll() {
  if (!is_watching_.load(std::memory_order_relaxed)) return false;
  start_list released;
  std::size_t handed_over = 0;
  {
    const std::lock_guard in_mpi(mpi_lock());
    if (is_paused()) return false;
    const std::lock_guard held(lock_);
    const std::size_t queued_before = queued_;
    for (auto at = watches_.begin(); at != watches_.end();) {
      watch& each = at->second;
      const communicator& ranks = *each.ranks;
      for (const int rank : std::exchange(each.names_to_send, {})) ranks.names->send_to(rank);
      ranks.names->receive();
      if (std::exchange(each.names_seen, ranks.names->received()) != ranks.names->received()) {
        for (const std::int64_t tag : std::exchange(each.unnamed, {})) advance(ranks, tag, released);
      }
      for (const std::int64_t tag : each.wildcards) match_wildcard(ranks, tag, released);
      std::erase_if(each.wildcards,
                    [&](std::int64_t tag) { return first_in(ranks, tag, any_source) == nullptr; });
      ranks.names->cancel_unawaited();
      at = each.unnamed.empty() && each.wildcards.empty() ? watches_.erase(at) : std::next(at);
    }
    handed_over = queued_before - queued_;
    if (watches_.empty()) {
      polling_.reset();
      is_watching_ = false;
    }
  }
  start(released);
  return handed_over != 0;
}

void receive_queue::report_stall(stall_report& report) {
  const std::lock_guard held(lock_);
  for (const auto& [key, line] : lines_) {
    for (const place* each : line) {
      if (each->started_ != nullptr)
        report.cause(ref_to(*each->started_),
                     each->receive_->describe() + " has no message on its communicator");
    }
  }
}

void receive_queue::add_awaited_peers(std::vector<int>& peers) {
  const std::lock_guard held(lock_);
  for (const auto& [key, line] : lines_) {
    if (line.front()->started_ != nullptr) peers.push_back(line.front()->receive_->route.peer);
  }
}

}  // namespace sidus::detail::capi
