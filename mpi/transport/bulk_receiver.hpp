#pragma once

// The large values that come to this rank. Each offer waits until it can have a buffer and a slot, and is
// then granted; only then does it enter its channel.
//
// The buffer is the destination itself if the receive is ready. Otherwise it is staging, so that a send does
// not wait for the receiver's graph, as long as the host's budget allows. Chunks go on to a device as they
// arrive. Staging would add copies to a value that this rank can fetch by itself, so such an offer first
// waits for its receive, about as long as those would take.

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "transport/bulk_routes.hpp"
#include "transport/handle_access.hpp"
#include "transport/outbox.hpp"
#include "transport/staging_area.hpp"

namespace sidus::detail {

class bulk_receiver {
 public:
  /// `may_be_in_deadlock` says whether an offer's sender may be waiting for it to leave, while this rank is
  /// waiting for that sender.
  bulk_receiver(engine& runtime, const transport_limits& limits, bulk_routes& routes, outbox& records,
                handle_access& handles, staging_area& staging,
                std::function<bool(const message&)> may_be_in_deadlock)
      : runtime_(runtime),
        eager_bytes_(limits.eager_bytes),
        routes_(routes),
        records_(records),
        handles_(handles),
        staging_(staging),
        may_be_in_deadlock_(std::move(may_be_in_deadlock)) {}

  /// If the offer has hops and this rank may not or cannot relay it, they are left to its sender.
  void note_offer(const std::shared_ptr<message>& offered, bool may_relay);
  /// The receive that has been matched with this message is ready.
  void note_ready(message& matched);
  // Both throw `error` if no such value is coming.
  void note_chunk(int peer, const record& header, std::span<const std::byte> payload);
  void note_verdict(int peer, const record& verdict, std::span<const std::byte> text);
  /// No more receives will be posted, so offers no longer wait for them, or for room.
  void give_up_waiting(bool only_inferred);

  void grant_offers();
  /// Moves every value on. Those less urgent than `top_priority` go one chunk at a time. Returns the messages
  /// that are whole now.
  [[nodiscard]] std::vector<std::shared_ptr<message>> pump(int top_priority);
  [[nodiscard]] int top_priority() const;

  /// Whether any offer waits for nothing but a slot or room.
  [[nodiscard]] bool has_waiting() const { return !waiting_.empty(); }
  [[nodiscard]] bool is_moving() const { return !moving_.empty(); }
  /// Whether an offer will soon be staged, unless its receive is ready first.
  [[nodiscard]] bool is_deferring() const { return is_deferring_; }
  /// Adds the peers whose offer has a receive, but no grant yet.
  void list_owed(std::set<int>& peers) const;
  void report_stall(stall_report& report) const;

 private:
  struct by_urgency {
    bool operator()(const message* left, const message* right) const {
      return std::pair(right->priority, left->arrival) < std::pair(left->priority, right->arrival);
    }
  };
  using offer_queue = std::set<message*, by_urgency>;
  /// One peer's offers that wait for a grant. A synchronous one whose receive is not ready is in neither
  /// queue.
  struct waiting_offers {
    offer_queue placeable;
    offer_queue stageable;
  };

  void enqueue(message& offered);
  /// Returns false if it cannot.
  [[nodiscard]] bool grant_one(waiting_offers& offers);
  [[nodiscard]] bool is_due_for_staging(const message& offered);
  /// Returns false while a device has yet to say whether it lends a buffer.
  [[nodiscard]] bool choose_destination(message& offered);
  /// Sets the offer's device. Returns whether its chunks can go straight there.
  [[nodiscard]] bool choose_device(message& offered);
  /// Throws `error` if the slot has no channel from that peer.
  [[nodiscard]] message& moving_in(int peer, int slot) const;
  [[nodiscard]] static chunk chunk_of(const message& moving, std::size_t bytes);
  /// Returns whether it is over.
  [[nodiscard]] bool pump(message& moving, std::size_t window);
  void finish(message& filled);

  engine& runtime_;
  const std::size_t eager_bytes_;
  bulk_routes& routes_;
  outbox& records_;
  handle_access& handles_;
  staging_area& staging_;
  const std::function<bool(const message&)> may_be_in_deadlock_;

  std::unordered_map<message*, std::shared_ptr<message>> ungranted_;
  std::map<int, waiting_offers> waiting_;
  std::vector<int> free_slots_;
  std::vector<std::shared_ptr<message>> moving_;
  bool is_deferring_ = false;
};

}  // namespace sidus::detail
