#pragma once

// A matrix whose layout is the program's own, so that Sidus must allocate, copy and pack it through C
// functions. Its descriptor is that of the usual matrix, and so the same kernels serve both.

#include <starpu.h>

namespace sidus::test {

[[nodiscard]] starpu_data_interface_ops& own_matrix_layout();

/// For a matrix of either layout.
[[nodiscard]] starpu_data_filter block_filter(starpu_data_handle_t matrix, bool cuts_rows, unsigned parts);

}  // namespace sidus::test
