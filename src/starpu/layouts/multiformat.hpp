#pragma once

// Multiformat data on devices. The host holds only the CPU's format. A device has room for that and for its
// own: the value arrives in the first, is converted before a kernel sees it, and is converted back on its way
// home.

#include <starpu.h>

namespace sidus::detail {
class stream;
}

namespace sidus::detail::capi {

starpu_ssize_t allocate_formats(void* descriptor, unsigned node);
void free_formats(void* descriptor, unsigned node);
int copy_formats(void* from, unsigned from_node, void* to, unsigned to_node, void* async_data);

/// On a device's thread, ahead of a kernel on `line`.
void convert_for_device(void* descriptor, unsigned node, stream& line);

}  // namespace sidus::detail::capi
