#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "transport/bulk_routes.hpp"
#include "transport/completions.hpp"
#include "transport/handle_access.hpp"
#include "transport/outbox.hpp"

namespace sidus::detail {

/// The large values that leave this rank: each is offered, and once that is granted, goes in chunks.
class bulk_sender {
 public:
  bulk_sender(engine& runtime, const transport_limits& limits, bulk_routes& routes, outbox& records,
              handle_access& handles, completions& ended)
      : runtime_(runtime),
        limits_(limits),
        routes_(routes),
        records_(records),
        handles_(handles),
        ended_(ended) {}

  void note_submitted(const transfer& send) {
    if (runtime_.workers().device_count() != 0) expect_on_device(send);
  }
  /// For a send whose value is on a device. Returns false if that must come home before it can leave.
  [[nodiscard]] bool keep_on_device(transfer& send, bool starts_tree);
  /// Whether the peer is known to copy the send's value from this rank's memory by itself.
  [[nodiscard]] bool is_fetched_by(int peer, const transfer& send) const {
    return routes_.is_fetched_by(peer, send.target->bytes(), send.on_device);
  }
  /// The offer's record has been added. Returns its payload.
  [[nodiscard]] offer_details note_offer(int peer, const departure& offer);

  // These three throw `error` if the peer has no such offer.
  void note_grant(int peer, const record& grant);
  void note_taken(int peer, const record& taken);
  /// Returns what the peer was to pass on.
  [[nodiscard]] std::unique_ptr<held_message> note_decline(int peer, const record& decline);

  /// Moves every value on. Those less urgent than `top_priority` go one chunk at a time.
  void pump(int top_priority);
  [[nodiscard]] int top_priority() const;

  [[nodiscard]] bool has_offers() const { return !offered_.empty(); }
  [[nodiscard]] bool is_moving() const { return !moving_.empty(); }
  /// Adds the peers that have yet to grant an offer.
  void list_awaited(std::set<int>& peers) const;
  void report_stall(stall_report& report) const;

 private:
  /// Its bytes are those of the send, or of a message that this rank relays.
  struct outflow : flow {
    /// The device that it may leave from, or the host.
    [[nodiscard]] memory_id outlet() const { return send != nullptr ? send->outlet : memory_id::host; }
    [[nodiscard]] bool comes_from_host() const { return send == nullptr || send->loan == nullptr; }

    std::uint64_t offer = 0;
    transfer* send = nullptr;
    std::shared_ptr<message> relayed{};
    /// Set if the peer is to relay it, which it may decline.
    std::unique_ptr<held_message> branch{};
    /// What goes in place of a value that has failed.
    std::unique_ptr<std::byte[]> zeros{};
  };

  void expect_on_device(const transfer& send);
  /// Lends a send the device's own copy of its value, if the host has none and the device works.
  bool borrow_device_copy(transfer& send);
  /// Returns whether it is over.
  [[nodiscard]] bool pump(outflow& moving, std::size_t window);
  void give_verdict(outflow& moving);
  [[nodiscard]] chunk chunk_of(outflow& moving, std::size_t bytes);

  engine& runtime_;
  const transport_limits limits_;
  bulk_routes& routes_;
  outbox& records_;
  handle_access& handles_;
  completions& ended_;
  /// By their numbers.
  std::unordered_map<std::uint64_t, outflow> offered_;
  std::vector<outflow> moving_;
};

}  // namespace sidus::detail
