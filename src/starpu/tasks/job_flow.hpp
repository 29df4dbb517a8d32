#pragma once

// The steps of a job, as the rest of the core calls them. job.hpp has the overview.

#include <span>

#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {

/// None for a job whose submission they did not see.
[[nodiscard]] std::span<task_observer* const> observers_of(const job& observed);

/// The job's node is linked, and is launched next.
void enter_job(job& fresh, node& self, bool waits_at_gates);
/// The engine's hooks (graph/operation.hpp).
[[nodiscard]] bool admit_job(job& ready);
[[nodiscard]] bool admit_job_ahead(job& blocked, memory_id device);
[[nodiscard]] bool may_follow_job(job& issued);
[[nodiscard]] bool may_finish_job(job& ending);
/// One of the things that the job waits for has come.
void unblock_job(job& waiting);
/// The job's node is over. This may destroy the task.
void finish_job(job& over, bool calls_back);

/// Null unless the node, which is blocked, asks for a job's turn with a request for a loan.
[[nodiscard]] loan_request* request_in(node& blocked);
/// Makes a job that has been lent its handles ready. It may be null.
void start_borrower(job* served);
/// Ends a loan.
void repay(job& lender);

/// In the job's prologue: it runs no kernel, and keeps its handles until `end_delegation`.
void begin_delegation(job& ready);
void end_delegation(job& waiting);

/// Until it has ended and is not in flight.
void wait_for_job(job& awaited, const char* function = __builtin_FUNCTION());
/// Destroys a job that is not in flight.
void forget_job(job& over);

}  // namespace sidus::detail::capi
