#pragma once

// Keeps a C program's receives in order while some cannot go to the transport yet.
//
// Messages meet receives in order, for each communicator, tag and peer. A receive is held back here while the
// peer's name for the communicator is unknown (communicator_names.hpp), or behind a *reservation*: the place
// of a check of a copy, which takes a message if it finds the copy stale (copy_checker.hpp).

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "cluster/message_port.hpp"
#include "communicators.hpp"

namespace sidus::detail::capi {

/// Thread-safe. Its lock comes after `mpi_lock`.
class receive_queue {
 public:
  /// A receive or a reservation, which stays at its address while it is queued.
  class place {
    friend class receive_queue;

    /// Null for a reservation.
    transfer* receive_ = nullptr;
    /// Set once the receive's turn in the graph has come.
    node* started_ = nullptr;
    std::shared_ptr<const communicator> ranks_;
    std::int64_t tag_ = 0;
    /// In the communicator, or `any_source`.
    int source_ = 0;
    /// Rises with the order of submission, and is 0 unless it is queued.
    std::uint64_t number_ = 0;
  };

  void attach(message_port& port) { port_ = &port; }

  /// Comes before a send to a rank of the communicator is submitted.
  void before_send(const communicator& ranks, int rank) {
    if (ranks.names && !ranks.names->is_sent_to(rank)) [[unlikely]]
      send_name(ranks, rank);
  }
  /// If this is false, a receive goes straight to the transport.
  [[nodiscard]] bool may_hold_back(const communicator& ranks) const { return ranks.names || queued_ != 0; }
  /// Hands the transport a linked receive now, or when it may.
  void submit(place& where, transfer& receive, const communicator& ranks, int source);
  /// The turn of such a receive has come. Returns false if it is in the transport, and the caller starts it.
  [[nodiscard]] bool delays_start(place& where, node& started);

  void reserve(place& where, const communicator& ranks, int source, std::int64_t tag);
  /// The stamp of the message that a reservation would take, if that has come. With `is_exact` it is
  /// also 0 if it is certain that none has. The caller holds `mpi_lock`.
  [[nodiscard]] std::optional<std::uint64_t> next_stamp(const place& reserved, bool is_exact);
  /// Ends a reservation. If there is a `receive`, it goes to the transport in its place.
  void release(place& reserved, transfer* receive = nullptr);

  /// As those of `port_client`.
  bool after_poll();
  void report_stall(stall_report& report);
  void add_awaited_peers(std::vector<int>& peers);

 private:
  /// The communicator's own space, the tag, and the source.
  using line_key = std::tuple<std::uint64_t, std::int64_t, int>;
  using start_list = std::vector<std::pair<transfer*, node*>>;
  /// A communicator for which the poller has something to do.
  struct watch {
    std::shared_ptr<const communicator> ranks;
    /// The tags whose receives wait for a name, and those that have one from any source.
    std::set<std::int64_t> unnamed{};
    std::set<std::int64_t> wildcards{};
    std::vector<int> names_to_send{};
    int names_seen = -1;
  };

  void send_name(const communicator& ranks, int rank);
  void start(const start_list& released);

  // The caller holds `lock_` for the rest.
  void enqueue(place& where, const communicator& ranks, int source, std::int64_t tag);
  void dequeue(place& where);
  [[nodiscard]] place* first_in(const communicator& ranks, std::int64_t tag, int source);
  /// Whether nothing that is queued before it could take a message from that source.
  [[nodiscard]] bool is_next(const place& where, int source);
  void hand_over(place& where, const communicator& ranks, int source, start_list& released);
  /// Hands over all the receives with this tag that may go, apart from those that `match_wildcard` finds.
  void advance(const communicator& ranks, std::int64_t tag, start_list& released);
  /// On a communicator with names, gives the first receive from any source a peer whose message has come.
  void match_wildcard(const communicator& ranks, std::int64_t tag, start_list& released);
  [[nodiscard]] watch& watch_for(const communicator& ranks);

  message_port* port_ = nullptr;
  /// It falls only once the transport has the receive, so a later one cannot pass it.
  std::atomic<std::size_t> queued_{0};
  std::atomic<bool> is_watching_{false};

  spin_lock lock_;
  std::map<line_key, std::list<place*>> lines_;
  std::uint64_t last_number_ = 0;
  /// By the communicator's own space.
  std::map<std::uint64_t, watch> watches_;
  std::optional<transport::activity> polling_;
};

}  // namespace sidus::detail::capi
