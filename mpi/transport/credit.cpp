// Flow control for the values that ride in records, which arrive whether or not their receives are ready.
//
// A sender spends credit on each, and asks for more when half is left, so the answer is there in time. The
// receiver grants it while its staging has room. Otherwise it refuses, and grants it when there is room
// again. A sender that has run out holds its messages back until the answer comes. After a refusal it offers
// small values as it does large ones, so any of them can still reach a receive that is ready, in any order.

#include <algorithm>

#include "transport/transport.hpp"

namespace sidus::detail {
namespace {

/// Two of the largest values fit.
constexpr std::size_t least_credit = std::size_t{17} << 10;
constexpr std::size_t most_credit = std::size_t{2} << 20;
/// What all peers together may send before they have heard how much room there is.
constexpr std::size_t first_credit_of_all = std::size_t{4} << 20;
/// One grant to each peer adds up to this fraction of the host's budget.
constexpr std::size_t credit_fraction = 16;
/// A peer that does not poll cannot answer, and may be waiting for these sends to end. So when nothing has
/// run here for this long, the sender allows itself one more grant.
constexpr std::chrono::milliseconds unanswered_limit{500};

}  // namespace

std::size_t transport::credit_step() const {
  return std::clamp(runtime_.host().budget().aim / credit_fraction / static_cast<std::size_t>(ranks_),
                    least_credit, most_credit);
}

transport::peer_credit transport::first_credit() const {
  const auto bytes = static_cast<std::int64_t>(
      std::clamp(first_credit_of_all / static_cast<std::size_t>(ranks_), least_credit, credit_step()));
  return {.left = bytes, .ask_below = bytes / 2};
}

bool transport::spend_credit(int peer, record& header) {
  if (header.what == record::kind::offer) return true;
  peer_credit& credit = credits_[static_cast<std::size_t>(peer)];
  // A failure's text cannot be offered, so it goes on debt.
  if (credit.left <= 0 && header.what == record::kind::value) {
    if (credit.is_refused) header.what = record::kind::offer;
    return credit.is_refused;
  }
  credit.left -= static_cast<std::int64_t>(sizeof header + header.bytes);
  if (credit.left < credit.ask_below && !std::exchange(credit.has_asked, true)) ask_for_credit(peer);
  return true;
}

void transport::ask_for_credit(int peer) {
  if (!winding_down_) (void)add_record(peer, {.what = record::kind::credit_request}, {}, {}, 0);
}

void transport::note_credit_request(int peer) {
  if (winding_down_) return;
  const bool grants = can_grant_credit();
  refused_peers_.erase(peer);
  if (!grants) refused_peers_.insert(peer);
  (void)add_record(peer, {.what = record::kind::credit, .number = grants ? credit_step() : 0}, {}, {}, 0);
}

bool transport::can_grant_credit() const {
  // The peer still has up to as much again.
  return staged_bytes_ == 0 || has_staging_room(2 * credit_step(), usual_staging_bytes);
}

void transport::note_credit(int peer, std::uint64_t bytes) {
  peer_credit& credit = credits_[static_cast<std::size_t>(peer)];
  credit.is_refused = bytes == 0;
  if (bytes != 0) {
    const auto granted = static_cast<std::int64_t>(std::min<std::uint64_t>(bytes, most_credit));
    credit = {.left = std::clamp<std::int64_t>(credit.left, 0, granted) + granted, .ask_below = granted};
  }
  unanswered_.reset();
  release_held(peer);
}

void transport::release_held(int peer) {
  const auto found = held_.find(peer);
  if (found == held_.end()) return;
  std::deque<held_message>& queue = found->second;
  for (; !queue.empty() && spend_credit(peer, queue.front().header); queue.pop_front()) {
    const auto& [header, onward, name, send, relayed] = queue.front();
    depart(peer, header, onward, name, send, relayed);
    if (send != nullptr && --send->outflows == 0) end_send(*send);
  }
  if (queue.empty()) held_.erase(found);
}

void transport::renew_credit() {
  while (!refused_peers_.empty() && !winding_down_ && can_grant_credit())
    note_credit_request(*refused_peers_.begin());
  if (held_.empty()) return;
  if (!unanswered_) unanswered_.emplace(runtime_.room().threads, unanswered_limit);
  if (!unanswered_->has_run_out()) return;
  std::vector<int> silent;
  silent.reserve(held_.size());
  for (const auto& [peer, queue] : held_) silent.push_back(peer);
  for (const int peer : silent) note_credit(peer, credit_step());
}

std::vector<const transfer*> transport::held_sends() const {
  const std::vector<transfer*> reused = reuses_.waiting_sends();
  std::vector<const transfer*> found(reused.begin(), reused.end());
  for (const auto& [peer, queue] : held_) {
    for (const held_message& each : queue) {
      if (each.send != nullptr) found.push_back(each.send);
    }
  }
  for (const auto& [route, sends] : tagged_sends_) {
    for (const note& parked : sends.parked) {
      if (parked.ready) found.push_back(parked.about);
    }
  }
  return found;
}

}  // namespace sidus::detail
