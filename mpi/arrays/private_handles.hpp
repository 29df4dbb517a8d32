#pragma once

// The distributed handles that an array makes for its own use. Ending one never waits.

#include <cstdint>
#include <memory>
#include <span>

#include "cluster/cluster_state.hpp"

namespace sidus::detail {

struct private_releaser {
  void operator()(data* target) const noexcept;
};
using private_handle = std::unique_ptr<data, private_releaser>;

/// The id of a handle that only its owner knows.
inline constexpr std::int64_t unshared_id = -1;

/// It has no value yet.
[[nodiscard]] private_handle make_private(cluster_state& cluster, const label& name,
                                          std::size_t element_bytes, std::span<const std::size_t> extents,
                                          int owner, std::int64_t id = unshared_id);

/// A vector of this rank over memory that never changes, and that it keeps alive.
[[nodiscard]] private_handle make_constant(cluster_state& cluster, const label& name,
                                           std::size_t element_bytes, std::size_t count,
                                           std::shared_ptr<const void> elements);

}  // namespace sidus::detail
