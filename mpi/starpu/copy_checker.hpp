#pragma once

// Carries out the protocol of distribution/copy_ledger.hpp, with a node in the graph for each read of a copy
// that the reader has had already.
//
// On the reader that is a *check*. It waits for no earlier reader of the copy, and all later ones wait for
// it. If the copy is stale, it has it replaced once the earlier readers have ended. For an evicted copy the
// check is a receive. On the owner it is a *hold*: a send that carries nothing unless the copy was evicted.
//
// A reader may plan an eviction before it can know whether the copy is pushed. So that is a node too, which
// leaves the value alone if it could not be had again. Later nodes have been promised its room by then, so
// until its next read or its end it counts as an early message does: it may exceed the budget, and fails no
// task.

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "c_transfer.hpp"
#include "distribution/copy_ledger.hpp"

namespace sidus::detail::capi {

class copy_checker;

/// What a reader keeps with a handle for the checks of its copy.
struct checked_copy {
  checked_copy() = default;
  ~checked_copy() { end(); }
  checked_copy(const checked_copy&) = delete;
  checked_copy& operator=(const checked_copy&) = delete;

  /// Nothing will read the copy that has arrived. Returns what its owner waits to hear, if it was evicted.
  std::optional<copy_notice> end();
  /// For the submitter: whether it is known already that an eviction would leave the value alone.
  [[nodiscard]] bool must_stay() const;
  /// Comes before an eviction is submitted. Returns false if it must stay. A copy that has arrived is given
  /// up here, so a push that comes before the eviction's turn cannot take back the room.
  [[nodiscard]] bool give_up() const;

  // The submitter's.
  /// The latest receive or check.
  task_ref last_arrival;
  /// The last of the handle's readers that a check has listed.
  task_ref last_listed;
  /// The way to the owner, as of the last read.
  copy_checker* checker = nullptr;
  int owner = 0;

  // The graph lets one receive, check or eviction at a time use the rest.
  std::uint64_t arrived_stamp = 0;
  bool is_freed = false;
  /// What it is charged as an early message, if an eviction has left it alone.
  std::size_t overstaying_bytes = 0;
  /// The nodes before the latest check that may still be reading the copy.
  std::vector<task_ref> readers;
};

/// One for each cluster. Its peers are ranks of that cluster. All of them share a lock, which comes after
/// `mpi_lock`.
class copy_checker {
 public:
  copy_checker(receive_queue& receives, bool evicts) : receives_(receives), evicts_(evicts) {}
  void attach(message_port& port);

  // The caller holds `submission_lock` for these.

  /// Comes before the send of a new copy, which carries its stamp, and `note_sent` after.
  [[nodiscard]] given_copy give(int reader, read_kind kind);
  void note_sent(int reader, task_ref send);
  /// The owner's part in another read, or in a push. Returns whether `hold` must follow.
  [[nodiscard]] bool announce(int reader, const given_copy::step& taken);
  void hold(c_transfer send, const given_copy& copy, std::uint64_t number);
  /// The reader's part. `receive` takes place only if the copy is stale or evicted.
  task_ref check(c_transfer receive, const communicator& ranks, int owner, checked_copy& copy, read_kind kind,
                 bool is_evicted);
  /// Frees the value unless it could not be had again. Either way the handle then counts as having none. With
  /// `is_last`, no read follows, so what is left of the evicted copy goes.
  void evict(data& target, checked_copy& copy, bool is_last);
  /// This rank will submit no more reads.
  void close();

  /// Whether the reader has said that it takes and passes on values, whatever its program is doing.
  [[nodiscard]] bool relays(int reader) const {
    return peers_[static_cast<std::size_t>(reader)].relays.load(std::memory_order_relaxed);
  }

  /// As those of `port_client`.
  void hear(int peer, const peer_notice& words);
  bool after_poll();
  void report_stall(stall_report& report);
  void add_awaited_peers(std::vector<int>& peers);

 private:
  struct check_node;
  struct hold_node;
  struct renewal;
  struct eviction;

  struct peer_state {
    /// Names this session's copies for the peer, whose serials follow it.
    std::uint64_t first_serial = 0;
    std::atomic<std::uint64_t> last_serial{0};
    std::atomic<bool> never_evicts{false};
    std::atomic<bool> relays{false};

    // Under `submission_lock`.
    bool is_asked = false;
    /// The sends of new copies that may not have ended.
    std::vector<task_ref> sends;

    // Under the checkers' lock.
    /// What names the peer's session, once it has asked.
    std::uint64_t asked_with = 0;
    /// The last stamps of the copies that it will read no more as their owner, and as their reader.
    std::uint64_t gave_all_to = 0;
    std::uint64_t read_all_to = 0;
  };
  /// A reader, a stamp and the number of a hold.
  using hold_key = std::tuple<int, std::uint64_t, std::uint64_t>;

  [[nodiscard]] peer_state& state_of_peer(int peer) { return peers_[static_cast<std::size_t>(peer)]; }
  void tell(int peer, const std::optional<copy_notice>& notice);
  void hear_of_policy(int peer, const copy_notice& notice);
  /// Looks at some of the waiting checks. Returns the stale ones, and confirms those that no word will come
  /// for.
  [[nodiscard]] std::vector<check_node*> search();
  void ask_policy(int reader);
  /// Their turn has come. Both return whether the node is over.
  [[nodiscard]] bool start(check_node& check);
  [[nodiscard]] bool start(hold_node& held);
  /// The peer's word has come. Both return whether the node is over.
  [[nodiscard]] bool go_ahead(check_node& confirmed);
  [[nodiscard]] bool go_ahead(hold_node& answered);
  void renew(check_node& stale);
  /// The caller holds the checkers' lock.
  void keep_polling();

  receive_queue& receives_;
  /// Whether this rank may evict copies.
  const bool evicts_;
  message_port* port_ = nullptr;
  std::vector<peer_state> peers_;
  /// Under `submission_lock`: the checks that may not have ended, if this rank evicts.
  std::vector<task_ref> open_checks_;
  std::atomic<bool> has_waiting_{false};
  /// The poller's.
  unsigned polls_ = 0;
  /// The check after the last one that was searched.
  std::pair<int, std::uint64_t> next_searched_;

  // Under the checkers' lock.
  bool has_read_all_ = false;
  /// Whether the copy was evicted, for the holds that were answered before their turn.
  std::map<hold_key, bool> early_answers_;
  /// The nodes that wait for a peer's word, by peer, stamp and read, and those that have it.
  std::map<std::pair<int, std::uint64_t>, check_node*> checks_;
  std::map<hold_key, hold_node*> holds_;
  std::vector<check_node*> confirmed_;
  std::vector<hold_node*> answered_;
  std::optional<transport::activity> polling_;
};

}  // namespace sidus::detail::capi
