#pragma once

// Multiformat data on devices. The host holds only the CPU's format. A device has room for that and for its
// own: the value arrives in the first, is converted before a kernel sees it, and is converted back on its way
// home. A program's own multiformat layout keeps its formats as it likes, and is converted at the same
// moments.

#include <starpu.h>

namespace sidus::detail {
class stream;
}

namespace sidus::detail::capi {

starpu_ssize_t allocate_formats(void* descriptor, unsigned node);
void free_formats(void* descriptor, unsigned node);
int copy_formats(void* from, unsigned from_node, void* to, unsigned to_node, void* async_data);

/// Converts for a device in its stream or, without one, from that device's format on the host.
void convert_format(const starpu_multiformat_data_interface_ops& formats, void* descriptor, unsigned device,
                    stream* line);

}  // namespace sidus::detail::capi
