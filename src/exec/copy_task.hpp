#pragma once

// The task that copies one handle's value into another.

#include <functional>
#include <source_location>
#include <span>

#include "data/data.hpp"

namespace sidus::detail {

/// Throws `error` unless the two lists are as long as each other, and have the same extents.
SIDUS_INTERNAL void check_copy(std::span<const use> to, std::span<const use> from,
                               std::source_location where);
/// Gives `submit` the task's submission.
SIDUS_INTERNAL task copy_through(const std::function<task(const submission&)>& submit, data& to, data& from,
                                 std::source_location where);

}  // namespace sidus::detail
