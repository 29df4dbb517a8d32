#pragma once

// What a runtime would get in this process. docs/command.md describes the fields.

#include <string>
#include <vector>

#include <sidus/runtime.hpp>

#include "runtime/discovery.hpp"
#include "tools/terminal.hpp"

namespace sidus::detail {

/// Starts a runtime, and ends it. If that fails, "problem" says why, and the fields that need one are empty.
[[nodiscard]] terminal::document survey_rank(int rank, const driver_set& drivers = {});

/// Every direction between two memories, with its speed if that is known.
[[nodiscard]] terminal::document survey_links(runtime& rt);

/// What is likely to slow a job whose ranks have these surveys.
[[nodiscard]] std::vector<std::string> find_overlaps(const terminal::document& ranks);

}  // namespace sidus::detail
