#pragma once

#include <span>

#include "exec/subtask_registry.hpp"

namespace sidus::detail {

/// Makes a handle that a subtask names in `uses` the parent's own, as if the parent had named it. Returns
/// false if some task outside the parent's descendants may yet write it, or read it unseen.
[[nodiscard]] bool adopt_handle(subtask_registry& scopes, subtask_scope& scope, data& target,
                                std::span<const use> uses);

}  // namespace sidus::detail
