#pragma once

#include <chrono>

#include "data/data.hpp"

namespace sidus::test {

/// Stands for a task of this length on the tile. It dwarfs any real time, so a test can tell where tiles go.
template <class Tile>
void charge_hours(const Tile& tile, int hours) {
  detail::door::target(tile)->meter.cpu_ns += std::chrono::nanoseconds(std::chrono::hours(hours)).count();
}

}  // namespace sidus::test
