#pragma once

#include <cmath>
#include <cstddef>

#include <sidus/cells.hpp>

namespace examples::heat3d {

/// The share of its difference from each neighbour that a cell gains in a step. Above 1/6 it is unstable.
inline constexpr double rate = 0.1;

/// The exact solution: a step does nothing to a wave but scale it.
struct wave {
  wave(std::size_t size, std::size_t steps)
      : angle(2 * M_PI / static_cast<double>(size)),
        height(std::pow(1 + 2 * rate * (std::cos(angle) + std::cos(2 * angle) + std::cos(3 * angle) - 3),
                        steps)) {}

  SIDUS_ANYWHERE double operator()(sidus::point<3> i) const {
    return 1 + height * std::sin(1 + angle * static_cast<double>(i[0] + 2 * i[1] + 3 * i[2]));
  }
  /// How far a cell is from it. For a NaN that is infinite.
  [[nodiscard]] SIDUS_ANYWHERE double distance(sidus::point<3> i, double cell) const {
    return std::fmin(std::fabs(cell - (*this)(i)), HUGE_VAL);
  }

  double angle, height;
};

}  // namespace examples::heat3d
