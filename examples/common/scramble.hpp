#pragma once

#include <cstdint>

namespace examples {

/// Mixes two words into one that looks random, and is the same on every machine.
[[nodiscard]] constexpr std::uint64_t scramble(std::uint64_t left, std::uint64_t right) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  std::uint64_t word = (left + 1) * golden_ratio + right;
  word = (word ^ (word >> 32)) * golden_ratio;
  return (word ^ (word >> 29)) * golden_ratio;
}

/// A number in [-1, 1) that depends only on the two words.
[[nodiscard]] constexpr double noise(std::uint64_t left, std::uint64_t right) {
  return static_cast<double>(scramble(left, right) >> 11) * 0x1p-52 - 1;
}

}  // namespace examples
