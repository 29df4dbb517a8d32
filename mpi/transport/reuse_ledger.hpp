#pragma once

// What an owner and a reader tell each other about reads of a copy that the reader already has. A state
// machine, free of MPI. Any thread may call it.
//
// Such a read needs no transfer, unless the reader has skipped a write, which only the owner knows, or has
// evicted the copy, which only the reader knows. So each end says what it knows as it submits the read, and
// neither waits for a reply:
//
//   the owner   `current`  The reader's task waits for this, or for the value that the owner sends instead.
//   the reader  `kept` or `evicted`  The owner keeps the value until it knows, and then may send it again.
//                                    Copies that are too small to be evicted need neither.
//
// Submission is usually far ahead of the work, so the notices are there before they are needed. A read has
// the number that its message would have had, and one notice covers a range of them.

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "base/sync.hpp"
#include "transport/matching.hpp"

namespace sidus::detail {

struct transfer;

/// `stale` never travels: it means that the owner speaks of a later copy than the reader does.
enum class copy_state : std::uint64_t { unknown, current, kept, evicted, stale };

/// As it travels.
struct reuse_notice {
  copy_state state;
  std::uint64_t space;
  std::int64_t tag;
  std::uint64_t first;
  std::uint64_t last;
  /// How often the copy has been reused, up to `last`. The ends differ in this if they mean different copies.
  std::uint64_t reuses;
};

/// One read of a copy, at one of its ends.
struct reuse {
  [[nodiscard]] bool awaits_notice() const { return expects_notice && heard == copy_state::unknown; }

  bool by_owner = false;
  std::uint64_t number = 0;
  std::uint64_t reuses = 0;
  /// What this end tells the other, unless it is `unknown`.
  copy_state told = copy_state::unknown;
  bool expects_notice = true;

  // Once the read is listed, these are the poller's.
  copy_state heard = copy_state::unknown;
  transfer* waiting = nullptr;
};

class SIDUS_INTERNAL reuse_ledger {
 public:
  /// The reads of a channel come in order. Sets `heard` if the peer's notice has come. If that is still
  /// expected, lists the read and returns the listed one.
  [[nodiscard]] std::shared_ptr<reuse> declare(const channel& route, reuse& read);
  /// Returns the listed reads that the notice covers.
  [[nodiscard]] std::vector<std::shared_ptr<reuse>> hear(int peer, const reuse_notice& notice);

  [[nodiscard]] bool has_notices() const { return has_notices_.load(std::memory_order_relaxed); }
  /// For each peer.
  [[nodiscard]] std::map<int, std::vector<reuse_notice>> take_notices();

  /// For a listed read of the reader's that no notice will cover.
  void withdraw(const channel& route, const std::shared_ptr<reuse>& read);
  /// The transfers that are `waiting` on the owner's side.
  [[nodiscard]] std::vector<transfer*> waiting_sends() const;
  /// The channel's numbers start again.
  void forget(const channel& route, bool by_owner);

 private:
  /// At least one of the two is empty, and there is no entry if both are.
  struct backlog {
    std::list<reuse_notice> early;
    std::list<std::shared_ptr<reuse>> listed;
  };
  using backlogs = std::unordered_map<channel, backlog, channel_hash>;

  [[nodiscard]] backlogs& side(bool by_owner) { return by_owner ? as_owner_ : as_reader_; }
  void tell(const channel& route, const reuse& read);

  mutable spin_lock lock_;
  backlogs as_owner_;
  backlogs as_reader_;
  std::map<int, std::vector<reuse_notice>> notices_;
  /// Where each channel's last notice is among those.
  std::unordered_map<channel, std::size_t, channel_hash> latest_;
  std::atomic<bool> has_notices_{false};
};

}  // namespace sidus::detail
