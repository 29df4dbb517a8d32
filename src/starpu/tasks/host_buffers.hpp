#pragma once

// The buffers that a device's kernel gets on the host, by a codelet's `specific_nodes`. While the task runs,
// another node holds them there, and the task's own node does not name them.

#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {

/// Brings a ready job's buffers to the host, and then has the job routed again.
void hold_host_buffers(job& ready);
/// Undoes that, if it was done, once the kernel is over.
void let_go_of_host_buffers(job& ending);

}  // namespace sidus::detail::capi
