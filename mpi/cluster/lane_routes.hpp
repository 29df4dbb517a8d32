#pragma once

// Finds out, once for a recording, which of its messages can go through mailboxes.
//
// A rank makes a mailbox for each message that it sends in a round, and offers every receiver its share of
// them. The receiver answers whether it could attach them. Only pages that are used take memory.

#include <map>
#include <utility>

#include "cluster/mailbox_segment.hpp"
#include "distribution/exchange.hpp"
#include "net/mpi_lifetime.hpp"

namespace sidus::detail {

class lane_routes {
 public:
  /// The offers and the answers have the tags below this.
  static constexpr int first_free_tag = 2;

  /// Counts one more message of a round, and returns its number among those of its route.
  int add(exchange with) { return routes_[{with.peer, with.sending}].count++; }
  /// How many a round sends to one peer, at most.
  [[nodiscard]] std::size_t most_to_a_peer() const;

  // All ranks that have messages for each other call these two, holding `mpi_lock`.

  void start_meeting(MPI_Comm ranks, bool may_share);
  [[nodiscard]] bool have_met();

  /// Afterwards: the mailbox of a message, or null if it goes through MPI.
  [[nodiscard]] mailbox* mailbox_of(exchange with, int number) const;

 private:
  struct offer {
    mailbox_segment::card segment;
    std::uint64_t first = 0;
  };
  struct route {
    int count = 0;
    offer offered{};
    /// The answer.
    int is_shared = 0;
    /// For the offer and for the answer.
    std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    bool owes_answer = false;
    mailbox_segment theirs{};
  };

  MPI_Comm ranks_ = MPI_COMM_NULL;
  bool may_share_ = false;
  mailbox_segment own_;
  /// By peer, and whether this rank sends.
  std::map<std::pair<int, bool>, route> routes_;
};

}  // namespace sidus::detail
