#pragma once

// The turns of tasks and acquires that use handles without sequential consistency.
//
// Such an access is loose in its own node. Once nothing else keeps that node back, an event node asks for the
// handles behind what is submitted by then, and keeps them until the access is over.
//
// That must not wait for an earlier task that may itself be waiting for the asker. So a task that has handles
// to itself, while it is stopped at a barrier, lends them, to one borrower at a time, and is held until they
// come back. A borrower gets all that it lacks from one lender, so it runs at once and the loan closes no
// cycle. The node that asked for its turn then ends as soon as it starts. overtaking.hpp serves the requests
// that no single lender can.

#include <list>
#include <vector>

#include "starpu/data/handle.hpp"
#include "starpu/tasks/edges.hpp"

namespace sidus::detail::capi {

/// Its end comes with no lock held, and lets the lender lend again or go on.
class loan {
 public:
  /// Under `edges_lock`. The lender is held at the barrier, and has not lent.
  explicit loan(barrier& lender) : lender_(&lender), hold_(*lender.hold) { lender.has_lent = true; }
  loan(loan&& other) noexcept
      : lender_(std::exchange(other.lender_, nullptr)), hold_(std::move(other.hold_)) {}
  ~loan();

  [[nodiscard]] node& lending_node() const { return *lender_->stopped; }

 private:
  barrier* lender_;
  node_hold hold_;
};

/// Keeps others off the loose handles of a node, until it is destroyed.
struct data_turn {
  /// `resume` is called once the node has its handles, on any thread and with no lock held.
  data_turn(node& loose, void (*resume)(node&)) : taker(loose), resume_(resume) {}
  ~data_turn();
  data_turn(const data_turn&) = delete;
  data_turn& operator=(const data_turn&) = delete;

  /// Resumes the node of a turn that has been served. That may be null.
  static void begin(data_turn* served) {
    if (served != nullptr) served->resume_(served->taker);
  }

  node& taker;
  /// The event node that has the handles. If it is null, the next two stand in for it.
  node* holder = nullptr;
  std::vector<loan> loans;
  std::vector<node_hold> overtaken;

 private:
  void (*resume_)(node&);
};

/// A turn that is asked for on a handle with sequential consistency. It is under `edges_lock`.
struct loan_request {
  /// Null once it has its handles, either way.
  data_turn* asker;
  std::vector<use> uses;
  /// Among the `borrowers` of the first of them.
  std::list<loan_request*>::iterator place{};
  /// Among the `open_requests`, whose serials rise from 1.
  std::list<loan_request*>::iterator place_among_all{};
  std::uint64_t serial = 0;
};

/// Asks for these handles, and drops a claim on each. It calls `must_wait` if the request has no lender and
/// others are ahead of it.
void ask_for_turn(data_turn& asker, const std::vector<use>& uses, void (*must_wait)());
/// Null unless the node, which is blocked, asks for a turn with a request.
[[nodiscard]] loan_request* request_in(node& blocked);

/// For the holder of a ready node. Returns false if it has stopped at the barrier. It is then held, lends its
/// handles, and is routed again when it misses nothing.
[[nodiscard]] bool pass_start(barrier& start, node& ready);
/// The same for a node whose work is over.
[[nodiscard]] bool pass_end(barrier& end, node& executed);

// The caller of these holds `edges_lock`.
[[nodiscard]] const std::list<loan_request*>& open_requests();
[[nodiscard]] const std::list<barrier*>& stopped_barriers();
/// Returns the asker, which the caller must `begin`, unless it has been served.
[[nodiscard]] data_turn* withdraw(loan_request& request);

}  // namespace sidus::detail::capi
