#pragma once

#include <memory>

#include "arrays/array_geometry.hpp"

namespace sidus::detail {

/// Applies a rule to an array's tiles, for rank `me` of `ranks`. Throws `std::invalid_argument`, with the
/// reason, if it does not suit them.
[[nodiscard]] std::shared_ptr<const owner_map> apply_rule(const mpi::owners& rule,
                                                          const array_geometry& tiles, int me, int ranks);

}  // namespace sidus::detail
