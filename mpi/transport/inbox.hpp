#pragma once

// The one part of the transport that any thread may call. Submitting a transfer, or saying that it is ready,
// only leaves a note here for the poller.

#include <atomic>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "base/sync.hpp"
#include "transport/messages.hpp"
#include "transport/options.hpp"

namespace sidus::detail {

struct transfer_note {
  transfer* about;
  /// If not, the transfer has been submitted.
  bool ready;
};

class alignas(cache_line) SIDUS_INTERNAL transfer_inbox {
 public:
  /// For each peer.
  using notice_lists = std::map<int, std::vector<peer_notice>>;

  transfer_inbox(engine& runtime, const transport_options& options)
      : runtime_(runtime), eager_bytes_(options.limits.eager_bytes), has_background_(options.background) {}

  void submit(transfer& fresh);
  void make_ready(transfer& started);
  void tell(int peer, const peer_notice& notice);
  /// Makes the transport active, and adds to the number of things that keep it so.
  void activate(int opened);
  void close(std::size_t count) { open_ -= static_cast<std::int64_t>(count); }

  [[nodiscard]] bool rides_in_record(const data& target) const { return target.bytes() <= eager_bytes_; }
  [[nodiscard]] bool has_notes() const { return has_notes_.load(); }
  [[nodiscard]] std::int64_t open() const { return open_.load(); }
  [[nodiscard]] bool active() const { return active_.load(); }

  // For the poller.

  /// Swaps what has come with two empty lists.
  void take(std::vector<transfer_note>& notes, notice_lists& notices);
  /// Returns notes that were taken too early. They come before all others.
  void put_back(std::span<const transfer_note> notes);
  /// Stops being active, unless something is open or has yet to be told.
  void rest_if_idle(const reuse_ledger& reuses);

 private:
  void leave_note(transfer_note added, int opened);
  void activate_under_lock();

  engine& runtime_;
  const std::size_t eager_bytes_;
  const bool has_background_;

  alignas(cache_line) spin_lock lock_;
  std::atomic<bool> has_notes_{false};
  /// Changes under the lock.
  std::atomic<bool> active_{false};
  /// Transfers that have not ended, and activities. It rises under the lock.
  std::atomic<std::int64_t> open_{0};
  std::vector<transfer_note> notes_;
  notice_lists untold_;
};

}  // namespace sidus::detail
