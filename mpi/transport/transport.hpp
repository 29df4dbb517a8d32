#pragma once

// Carries handles' values between ranks. This class polls, and hands each note and record to the part that
// deals with it:
//
//   inbox                       the notes that other threads leave, and whether anything is open
//   sender, receiver            announcements, trees and relays; matching and delivery
//   credit, staging_area        how much may come before its receive is ready
//   bulk_sender, bulk_receiver  offers, grants and chunks of large values, over a `bulk_channel`
//   bulk_routes                 which channel that is: the network, or on one host a copy between memories
//   handle_access               the handles' bytes, and so every call of the program's functions
//   reuse_notices               reads of a copy, which need no transfer
//   tagged_channels             the numbers of the messages of handles with a tag
//   heartbeat                   the word to a waiting peer that this rank is busy
//
// Any thread may call the inbox and the reuse ledger. Everything else belongs to the thread that is in
// `poll`, under `mpi_lock`. Unless it is listening, no call reaches the network while nothing is open.

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/engine.hpp"
#include "transport/bulk_routes.hpp"
#include "transport/heartbeat.hpp"
#include "transport/inbox.hpp"
#include "transport/receiver.hpp"
#include "transport/sender.hpp"
#include "transport/tagged_channels.hpp"

namespace sidus::detail {

/// What a transport is waiting for.
struct transport_outlook {
  /// Whether polls alone will change anything.
  bool moves_by_itself = false;
  bool has_waiting_receives = false;
  /// Whether a message that came could lead to a send: one is waiting for its turn, or a receive has a
  /// callback.
  bool may_reply = false;
  /// The peers whose turn it is.
  std::vector<int> awaited{};
  unsigned polls = 0;
};

class SIDUS_INTERNAL transport {
 public:
  /// The caller holds `mpi_lock` to destroy this.
  transport(engine& runtime, std::unique_ptr<network> line, int ranks, const transport_options& options);

  /// In the order of submission, and before the transfer can become ready.
  void submit(transfer& fresh) { inbox_.submit(fresh); }
  /// Lets a send have its turn in the graph before it is submitted, which it may never be.
  void adopt(transfer& send) { send.carrier = &inbox_; }
  /// As the ledger's, and sees to it that the notice leaves.
  [[nodiscard]] std::shared_ptr<reuse> declare(const channel& route, reuse& read);
  /// Any thread may call this. The notice reaches the peer's listener before any message that is submitted
  /// later reaches the peer.
  void tell(int peer, const peer_notice& notice) { inbox_.tell(peer, notice); }
  /// Comes before the first poll. The poller calls the listener under `mpi_lock`, and it may `tell`.
  void listen_to_notices(std::function<void(int peer, const peer_notice&)> listener) {
    listener_ = std::move(listener);
  }
  /// The stamp of the message that the channel's next receive would get. Empty if that has not come, or if a
  /// transfer has been submitted since the last poll. The poller calls this, under `mpi_lock`.
  [[nodiscard]] std::optional<std::uint64_t> next_stamp(const channel& from) const {
    return inbox_.has_notes() ? std::nullopt : receiver_.next_stamp(from);
  }
  /// Throws `error` if a peer has sent nonsense, after which the transport is of no use.
  bool poll();
  /// Any thread may ask, without `mpi_lock`.
  void report_stall(stall_report& report) const;

  /// Keeps messages moving while it lives, though no transfer may be open.
  class activity {
   public:
    explicit activity(transport& carrier) : inbox_(carrier.inbox_) { inbox_.activate(1); }
    ~activity() { inbox_.close(1); }
    activity(const activity&) = delete;
    activity& operator=(const activity&) = delete;

   private:
    transfer_inbox& inbox_;
  };

  [[nodiscard]] std::uint32_t traced_as() const { return options_.traced_as; }
  [[nodiscard]] const transport_limits& limits() const { return options_.limits; }
  [[nodiscard]] bool starts_trees() const { return options_.tree_readers != 0; }
  [[nodiscard]] bool has_open_work() const { return inbox_.open() != 0; }
  /// When this is false, every batch is out and the poller has left MPI, unless it listens.
  [[nodiscard]] bool active() const { return inbox_.active(); }

  // For closing. The caller holds `mpi_lock`.

  [[nodiscard]] bool has_bulk() const {
    return is_moving_bulk() || sender_.waits_for_peers() || bulk_in_.has_waiting();
  }
  [[nodiscard]] bool is_moving_bulk() const { return bulk_out_.is_moving() || bulk_in_.is_moving(); }
  [[nodiscard]] bool is_relaying() const {
    return listening_.load() && (is_moving_bulk() || sender_.waits_for_peers());
  }
  /// No more will be posted: the next poll fails the receives that are waiting, and lets synchronous sends
  /// end.
  void give_up_waiting(bool only_inferred) { giving_up_ = only_inferred; }
  [[nodiscard]] transport_outlook outlook() const;
  /// Stops listening and relaying.
  void wind_down();
  /// Every rank has finished its work, so no more notices or heartbeats leave, even if they are waiting to.
  void fall_silent() { is_silent_ = true; }
  /// An error's text for each.
  [[nodiscard]] std::vector<std::string> unmatched_messages(bool only_inferred) const {
    return receiver_.unmatched_messages(only_inferred);
  }
  /// How many channels of handles with a tag it remembers.
  [[nodiscard]] std::size_t tagged_channels() const { return tags_.size(); }

 private:
  /// The part of a poll that calls the network. Returns whether anything moved.
  bool exchange_messages();
  bool read_notes();
  void read_batch(const network::batch& arrived);
  bool move_bulk();
  void fail_waiting(bool only_inferred);
  void tell_peers_if_busy();
  /// The sends that are ready but wait for a word from their peer before they offer or carry anything.
  [[nodiscard]] std::vector<const transfer*> held_sends() const;
  [[nodiscard]] bool may_be_in_deadlock(const message& offered) const;

  transfer_inbox inbox_;
  alignas(cache_line) reuse_ledger reuses_;

  alignas(cache_line) engine& runtime_;
  const int ranks_;
  const transport_options options_;
  std::atomic<bool> listening_;
  std::function<void(int, const peer_notice&)> listener_;

  // The poller's. Each part uses only those before it.
  alignas(cache_line) std::unique_ptr<network> line_;
  outbox records_;
  bulk_routes routes_;
  completions ended_;
  handle_access handles_;
  staging_area staging_;
  credit_grants grants_;
  bulk_sender bulk_out_;
  sender sender_;
  bulk_receiver bulk_in_;
  receiver receiver_;
  reuse_notices notices_;
  detail::tagged_channels tags_;
  heartbeat heartbeat_;

  std::vector<transfer_note> reading_;
  /// Set, to whether only inferred receives are meant, until the next poll.
  std::optional<bool> giving_up_;
  /// Whether the listener has been called since the notes were read.
  bool has_heard_ = false;
  bool is_silent_ = false;
  unsigned polls_ = 0;
};

}  // namespace sidus::detail
