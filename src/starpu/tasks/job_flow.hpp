#pragma once

// The steps of a job, from its submission to its callback. job.hpp has the overview.

#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {

/// Refuses a task whose last submission is not over.
void begin_submission(job& fresh);
/// The job's node is linked, and is launched next.
void enter_job(job& fresh, node& self, bool waits_at_gates);

/// The engine asks these of a node that has a job, as `node_gate` describes.
[[nodiscard]] bool admit_job(job& ready);
[[nodiscard]] bool admit_job_ahead(job& blocked, memory_id device);
[[nodiscard]] bool may_follow_job(job& issued);
[[nodiscard]] bool may_finish_job(job& ending);

/// In the job's prologue: it runs no kernel, and keeps its handles until `end_delegation`.
void begin_delegation(job& ready);
void end_delegation(job& waiting);

/// The job's node is over. This may destroy the task.
void finish_job(job& over, const node& self, bool calls_back);
/// The same for a task that ran without a job. It frees the task.
void finish_plain(starpu_task& task, bool calls_back);

/// Drops the jobs that wait at a gate, and with them all that depend on their data.
void abandon_gated_jobs(const failure_ptr& why);

}  // namespace sidus::detail::capi
