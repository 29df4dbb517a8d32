#pragma once

// A dataset's checksum is a sum with one term for each word, which depends on the word's value and its place.
// So ranks add up their own tiles in any order, and every tiling gives the same sum. docs/checkpoints.md
// defines it, as part of the format.

#include <cstdint>

#include "dataset_shape.hpp"

namespace sidus::detail::checkpoint {

/// Where each sum starts, so that a checksum that was never written matches not even an empty dataset.
inline constexpr std::uint64_t checksum_seed = 1;

/// The terms of a box that lies within `memory`.
[[nodiscard]] std::uint64_t checksum_of(const dataset_shape& shape, const tile_memory& memory,
                                        const tile_box& box);

}  // namespace sidus::detail::checkpoint
