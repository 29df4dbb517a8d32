#pragma once

// What a new access to a handle would have to wait for, in the handle's whole family of views. Nothing is
// planned for these answers, so they do not see an open reduction. The caller has the planner's lock.

#include <vector>

#include "data/data.hpp"

namespace sidus::detail {

/// Some of them may have finished.
[[nodiscard]] std::vector<task_ref> pending_accesses(data& target, mode how);
/// Whether any has not.
[[nodiscard]] bool is_busy(data& target, bool writes);

}  // namespace sidus::detail
