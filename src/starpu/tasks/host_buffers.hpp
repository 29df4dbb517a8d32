#pragma once

// The buffers that a device's kernel gets on the host, by a codelet's `specific_nodes`. While the task runs,
// another node holds them there, and the task's own node does not name them.

#include <vector>

#include "starpu/tasks/job.hpp"

namespace sidus::detail::capi {

/// Makes a ready job's node name `nothing` in their place, and returns what the other node must use.
[[nodiscard]] std::vector<use> set_host_buffers_aside(job& ready, data& nothing);
/// Undoes that once the kernel is over, and ends the other node's use of them.
void take_host_buffers_back(job& ending, node& holder_node);

}  // namespace sidus::detail::capi
