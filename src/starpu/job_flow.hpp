#pragma once

// The steps of a job, as the rest of the core calls them. job.hpp has the overview.

#include <span>

#include "starpu/job.hpp"

namespace sidus::detail::capi {

[[nodiscard]] std::span<steward* const> stewards();

/// The job's node is linked, and is launched next.
void enter_job(job& fresh, node& self);
/// The engine's two hooks.
[[nodiscard]] bool admit_job(job& ready);
[[nodiscard]] bool may_finish_job(job& ending);
/// One of the things that the job waits for has come.
void unblock_job(job& waiting);
/// The job's node is over. This may destroy the task.
void finish_job(job& over, bool calls_back);

/// Until it has ended and is not in flight.
void wait_for_job(job& awaited, const char* function = __builtin_FUNCTION());
/// Destroys a job that is not in flight.
void forget_job(job& over);

}  // namespace sidus::detail::capi
