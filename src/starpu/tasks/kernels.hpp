#pragma once

// The types of C tasks' nodes, and the calls of their kernels.

#include "starpu/tasks/work.hpp"

namespace sidus::detail::capi {

/// For light and plain tasks. The second is for those that are submitted with a callback.
extern const operation_type plain_type, plain_calling_type;
/// The second has no kernel.
extern const operation_type gated_type, gated_empty_type;
/// For a light task that carries its values. The closure that is submitted has the `argument_list` for its
/// argument.
[[nodiscard]] const operation_type& carrying_type(std::size_t bytes);

[[nodiscard]] bool is_c_task(const node& any);

}  // namespace sidus::detail::capi
