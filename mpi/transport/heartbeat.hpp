#pragma once

// A long task is no stall, on whichever rank it runs. So a rank that owes a peer a message tells it, a few
// times in each timeout, how long ago it last knew of any activity. The peer counts that as its own, and
// passes it on. Since the age travels, ranks that only wait for each other keep nobody quiet.

#include <optional>
#include <set>

#include "diagnose/stall_watch.hpp"
#include "transport/outbox.hpp"

namespace sidus::detail {

class heartbeat {
 public:
  heartbeat(stall_watch& stalls, outbox& records, int rank)
      : stalls_(stalls), records_(records), rank_(rank) {}

  /// If it is time to tell the peers, and this rank has been active within the timeout, how long ago that
  /// was.
  [[nodiscard]] std::optional<nanoseconds> take_turn();
  /// The word always goes before a record that this rank owes, so closing has none to wait for.
  void tell(const std::set<int>& owed, nanoseconds age);
  void hear(const record& word);

 private:
  stall_watch& stalls_;
  outbox& records_;
  const int rank_;
  clock::time_point told_at_ = clock::now();
};

}  // namespace sidus::detail
