#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include <sidus/detail/export.hpp>

#include "distribution/exchange.hpp"

namespace sidus::detail {

/// The ranks that hold a part of a reduction: all of so many, or else those listed in rising order, without
/// the owner.
struct contributors {
  [[nodiscard]] bool has(int rank) const { return everyone != 0 || std::ranges::binary_search(listed, rank); }
  /// The rank is not among them yet.
  void add(int rank) { listed.insert(std::ranges::lower_bound(listed, rank), rank); }

  int everyone = 0;
  std::vector<int> listed{};
};

/// This rank's steps, in order, in the tree that sums the contributors' parts at the owner. Without an arity
/// the tree is binomial. An arity below 2 makes it flat, so that a contributor need not know of the others.
[[nodiscard]] SIDUS_INTERNAL std::vector<exchange> reduction_steps(int owner, const contributors& parts,
                                                                   int me, std::optional<int> arity = {});

}  // namespace sidus::detail
