#pragma once

// The program's own accesses to handles, from starpu_data_acquire to starpu_data_release.

#include <starpu.h>

#include "graph/failure.hpp"

namespace sidus::detail::capi {

/// Whether any is granted and not released.
[[nodiscard]] bool has_holds();
[[nodiscard]] bool is_held_for_writing(const _starpu_data_state& handle);
/// Releases them all. With a reason, what waits for their values is dropped.
void end_holds(const failure_ptr& why);
/// Submits an access that reads the handle on a node, and ends as soon as it is granted.
void pass_through_node(_starpu_data_state& handle, int memory);

/// For a node that is blocked. An heir is the reader that follows an acquire for writing, in case that is
/// released to STARPU_R.
[[nodiscard]] bool is_acquire(const node& blocked);
[[nodiscard]] bool is_heir(node& blocked);

}  // namespace sidus::detail::capi
