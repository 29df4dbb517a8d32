#pragma once

// The limits that a container or a batch system puts on this process.

#include <cstddef>
#include <filesystem>
#include <optional>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

struct group_limits {
  std::optional<std::size_t> memory_bytes;
  /// The CPU quota, in whole cores and at least 1.
  std::optional<int> cores;
};

/// The tightest among this process's control groups, of version 1 or 2, and their ancestors. They are read
/// once.
[[nodiscard]] SIDUS_INTERNAL group_limits control_group_limits();
/// Reads them from under `root`, which stands for "/".
[[nodiscard]] SIDUS_INTERNAL group_limits control_group_limits(const std::filesystem::path& root);

}  // namespace sidus::detail
