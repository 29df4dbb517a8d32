#pragma once

// Flow control for the values that ride in records, which arrive whether or not their receives are ready.
//
// A sender spends credit on each, and asks for more when half is left, so the answer is there in time. The
// receiver grants it while its staging has room. Otherwise it refuses, and grants it when there is room
// again. A sender that has too little holds its messages back until the answer comes. After a refusal it
// offers small values as it does large ones, so any of them can still reach a receive that is ready, in any
// order.
//
// A grant is a share of the receiver's budget, however small that is. So a value may need more than a grant,
// and its sender then asks for just that much. The receiver keeps the room for it until the sender asks
// again, which it does as it spends that grant.

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "transport/outbox.hpp"
#include "transport/staging_area.hpp"

namespace sidus::detail {

/// The size of one grant, for a rank with this host budget.
[[nodiscard]] std::size_t credit_step(std::size_t budget, int ranks);

/// The sender's side: how many bytes of small values it may still send each peer.
class credit_balances {
 public:
  /// `budget` is the least that any peer has, or a guess at it unless it `is_known`.
  credit_balances(outbox& records, int ranks, std::size_t budget, bool is_known);

  /// Returns false if the message must wait. It may turn a value into an offer.
  [[nodiscard]] bool spend(int peer, record& header);
  /// The peer has answered. 0 is a refusal.
  void note_grant(int peer, std::uint64_t bytes);
  /// Takes one grant, enough for this message, from a peer that does not answer.
  void overdraw(int peer, const record& header);

 private:
  struct balance {
    std::int64_t left;
    std::int64_t ask_below;
    bool has_asked = false;
    bool is_refused = false;
  };

  void ask(int peer, balance& credit, std::int64_t needed);

  outbox& records_;
  const std::size_t step_;
  std::vector<balance> balances_;
};

/// The receiver's side, which answers requests.
class credit_grants {
 public:
  credit_grants(outbox& records, const staging_area& staging, const host_memory& memory, int ranks)
      : records_(records), staging_(staging), memory_(memory), ranks_(ranks) {}

  /// `needed` is what the peer's next message costs, if that is waiting, and otherwise 0.
  void note_request(int peer, std::uint64_t needed);
  /// Grants what was refused, as far as there is room now.
  void renew() {
    if (!refused_.empty()) renew_refused();
  }

 private:
  [[nodiscard]] bool try_to_grant(int peer, std::size_t needed);
  void renew_refused();

  outbox& records_;
  const staging_area& staging_;
  const host_memory& memory_;
  const int ranks_;
  std::set<int> refused_;
  /// The grants beyond a peer's share, and their sum.
  std::map<int, std::size_t> promised_;
  std::size_t promised_bytes_ = 0;
};

}  // namespace sidus::detail
