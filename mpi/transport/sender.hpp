#pragma once

// Announces sends: a small value or a failure rides in its record, and a large value is offered.
//
// When one value has many sends waiting, the first to be ready carries it for all: it goes down a binomial
// tree whose route rides in the records, and relays pass it on from staging whatever their graphs are doing.
// A rank whose staging is full declines to relay, so no rank waits for room on another's behalf.

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "sched/patience.hpp"
#include "transport/bulk_sender.hpp"
#include "transport/credit.hpp"

namespace sidus::detail {

class sender {
 public:
  sender(engine& runtime, int ranks, const transport_options& options, outbox& records,
         handle_access& handles, bulk_sender& bulk, completions& ended);

  /// Lets a send that has been submitted share a tree with the others of its value.
  void join_group(transfer& send);
  void note_submitted(transfer& send);
  void note_ready(transfer& send);
  /// For a ready send that stands for a read of the peer's copy. It waits for the peer's notice, and carries
  /// the value only if the copy was evicted.
  void resolve_reuse(transfer& send);
  /// Passes a whole message on to its hops.
  void relay(const std::shared_ptr<message>& arrived);

  void note_decline(int peer, const record& decline);
  void note_credit(int peer, std::uint64_t bytes);

  /// Goes on with the sends that wait for their values to come home, or for a peer that does not answer.
  void retry() {
    if (is_coming_home() || has_held()) retry_waiting();
  }

  /// How many messages have left.
  [[nodiscard]] std::uint64_t departures() const { return departures_; }
  [[nodiscard]] bool is_coming_home() const { return !coming_home_.empty(); }
  /// Whether any message waits for credit.
  [[nodiscard]] bool has_held() const { return !held_.empty(); }
  /// Whether any message cannot leave until its peer answers.
  [[nodiscard]] bool waits_for_peers() const { return has_held() || bulk_.has_offers(); }
  void list_held(std::vector<const transfer*>& sends) const;
  /// The peers with a send whose turn has not come.
  [[nodiscard]] std::set<int> peers_owed() const;

 private:
  /// Returns false if the value must first come home.
  [[nodiscard]] bool announce(transfer& send);
  /// Returns the ranks that the send serves. Unless a tree `is_possible`, that is only its own.
  [[nodiscard]] std::vector<hop> take_group(transfer& send, bool is_possible);
  /// Takes the sends out of this one's group whose peers copy from this rank by themselves. That costs this
  /// rank nothing, whereas a relay would copy twice.
  void leave_out_fetchers(transfer& send);
  /// For a send that is not inferred, and whose value goes down a tree.
  void hold_place(const transfer& send);
  /// Sends to all the hops, each time giving the upper half to its first rank.
  void dispatch(const departure& whole);
  /// Sends one of those messages, which has its credit.
  void depart(int peer, departure leaving);
  void count_departure(int peer, const departure& leaving);
  void release_held(int peer);
  void retry_waiting();

  engine& runtime_;
  const transport_options& options_;
  outbox& records_;
  handle_access& handles_;
  bulk_sender& bulk_;
  completions& ended_;

  send_numbering numbering_;
  credit_balances credit_;
  std::uint64_t departures_ = 0;
  /// For each peer, the sends whose turn has not come.
  std::vector<std::uint32_t> unready_;
  /// The sends of each value that have not been announced.
  std::map<std::pair<data*, std::uint64_t>, std::vector<transfer*>> groups_;
  std::vector<transfer*> coming_home_;
  /// The messages that wait for credit, for each peer that has any, in order.
  std::map<int, std::deque<held_message>> held_;
  std::optional<patience> unanswered_;
};

}  // namespace sidus::detail
