#pragma once

// A task that turns sequential consistency off, on handles that have it on, must not wait for an earlier task
// that may itself be waiting for it.
//
// It asks for its turn behind what is submitted, like any other. But a job that has handles to itself, while
// it waits at a gate or for the release of its end, lends them, to one task at a time, and counts the loan
// among the things that it waits for. A borrower gets all that it lacks from one lender, so it runs at once
// and the loan closes no cycle. The node that asked for its turn then ends as soon as it starts.
// overtaking.hpp serves the requests that no single job can.
//
// The caller holds `edges_lock` for all of these. Those that give a job have found it a lender, and the
// caller makes it ready once it has dropped the lock.

#include <list>
#include <vector>

#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {

struct loan_request {
  /// Null once it has its handles, either way.
  job* asker;
  std::vector<use> uses;
  /// Among the `borrowers` of the first of them.
  std::list<loan_request*>::iterator place{};
  /// Among the `open_requests`, whose serials rise from 1.
  std::list<loan_request*>::iterator place_among_all{};
  std::uint64_t serial = 0;
};

[[nodiscard]] const std::list<loan_request*>& open_requests();

[[nodiscard]] job* seek_loan(loan_request& fresh);
/// Gives the asker, unless it has been served.
[[nodiscard]] job* withdraw(loan_request& request);

/// Adds a loan to what a job waits for. Returns false if it waits for nothing, and so is on its way.
[[nodiscard]] bool hold_back(job& lender);

/// For a job that the graph has found ready.
[[nodiscard]] job* begin_lending(job& waiting);
[[nodiscard]] job* lend(job& lender);
void end_lending(job& lender);

}  // namespace sidus::detail::capi
