#pragma once

// The program's own accesses to handles, from starpu_data_acquire to starpu_data_release.

#include <starpu.h>

#include <memory>

#include "graph/failure.hpp"
#include "graph/operation.hpp"

namespace sidus::detail::capi {

/// Whether any is granted and not released.
[[nodiscard]] bool has_holds();
[[nodiscard]] bool is_held_for_writing(const _starpu_data_state& handle);
/// Releases them all. With a reason, what waits for their values is dropped.
void end_holds(const failure_ptr& why);
/// Submits an access that reads the handle on a node, and ends as soon as it is granted.
void pass_through_node(_starpu_data_state& handle, int memory);

/// The memory node of an acquire that names none.
[[nodiscard]] int default_node(starpu_data_handle_t handle, const char* function = __builtin_FUNCTION());

/// An acquire without sequential consistency. The caller launches it once it has the handle for it, and puts
/// what keeps the handle in `turn`, which ends with the acquire.
struct unordered_acquire {
  linked_node linked;
  use what;
  std::shared_ptr<void>& turn;
};
[[nodiscard]] unordered_acquire link_unordered_acquire(starpu_data_handle_t handle, int memory, int how,
                                                       void (*callback)(void*), void* argument);

/// For a node that is blocked. An heir is the reader that follows an acquire for writing, in case that is
/// released to STARPU_R.
[[nodiscard]] bool is_heir(node& blocked);

}  // namespace sidus::detail::capi
