#pragma once

// Carries out the protocol of distribution/copy_ledger.hpp, with a node in the graph for each read of a copy
// that the reader has had already.
//
// On the reader that is a *check*. It waits for no earlier reader of the copy, and all later ones wait for
// it. If the copy is stale, it has it replaced once the earlier readers have ended. For an evicted copy the
// check is a receive. On the owner it is a *hold*: a send that carries nothing unless the copy was evicted.

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "c_transfer.hpp"
#include "distribution/copy_ledger.hpp"

namespace sidus::detail::capi {

/// What a reader keeps with a handle for the checks of its copy.
struct checked_copy {
  /// The submitter's: the last of the handle's readers that a check has listed.
  task_ref last_listed;

  // The graph lets one receive or check at a time use the rest.
  std::uint64_t arrived_stamp = 0;
  held_copy state;
  /// The nodes before the latest check that may still be reading the copy.
  std::vector<task_ref> readers;
};

/// One for each cluster. Its peers are ranks of that cluster. Its lock comes after `mpi_lock`.
class copy_checker {
 public:
  copy_checker(receive_queue& receives, bool evicts) : receives_(receives), evicts_(evicts) {}
  void attach(message_port& port);

  // The caller holds `submission_lock` for these four.

  /// Comes before the send of a new copy, which carries its stamp.
  [[nodiscard]] given_copy give(int reader, read_kind kind);
  /// The owner's part in another read. Returns whether `hold` must follow.
  [[nodiscard]] bool read_again(int reader, given_copy& copy, read_kind kind);
  void hold(c_transfer send, const given_copy& copy);
  /// The reader's part. `receive` takes place only if the copy is stale or evicted.
  task_ref check(c_transfer receive, const communicator& ranks, int owner, checked_copy& copy, read_kind kind,
                 bool is_evicted);
  void tell(int peer, const copy_notice& notice);
  /// Whether the reader has said that it takes and passes on values, whatever its program is doing.
  [[nodiscard]] bool relays(int reader) const {
    return relays_[static_cast<std::size_t>(reader)].load(std::memory_order_relaxed);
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

  void ask_policy(int reader);
  /// Their turn has come. Both return whether the node is over.
  [[nodiscard]] bool start(check_node& check);
  [[nodiscard]] bool start(hold_node& held);
  /// The peer's word has come. Both return whether the node is over.
  [[nodiscard]] bool go_ahead(check_node& confirmed);
  [[nodiscard]] bool go_ahead(hold_node& answered);
  void renew(check_node& stale);
  /// The caller holds `lock_`.
  void keep_polling();

  receive_queue& receives_;
  /// Whether this rank may evict copies.
  const bool evicts_;
  message_port* port_ = nullptr;
  /// For each peer. The first is under `submission_lock`.
  std::vector<bool> is_asked_;
  std::vector<std::atomic<bool>> never_evicts_;
  std::vector<std::atomic<bool>> relays_;
  std::atomic<bool> has_waiting_{false};
  /// The poller's.
  unsigned polls_ = 0;

  spin_lock lock_;
  copy_ledger ledger_;
  /// The nodes that wait for a peer's word, by peer, stamp and read, and those that have it.
  std::map<std::pair<int, std::uint64_t>, check_node*> checks_;
  std::map<std::tuple<int, std::uint64_t, std::uint64_t>, hold_node*> holds_;
  std::vector<check_node*> confirmed_;
  std::vector<hold_node*> answered_;
  std::optional<transport::activity> polling_;
};

}  // namespace sidus::detail::capi
