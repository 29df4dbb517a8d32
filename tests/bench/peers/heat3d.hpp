#pragma once

// The problem of examples/heat3d, for its hand-written peers.

#include <cmath>
#include <cstdio>
#include <string>

#ifdef __CUDACC__
#define HEAT3D_ANYWHERE __host__ __device__
#else
#define HEAT3D_ANYWHERE
#endif

namespace heat3d {

inline constexpr double rate = 0.1;
inline constexpr long untimed_steps = 10;

HEAT3D_ANYWHERE inline double diffused(double u, double left, double right, double south, double north,
                                       double below, double above) {
  return u + rate * (left + right + south + north + below + above - 6 * u);
}

struct problem {
  problem(int argc, char** argv)
      : size(argc > 1 ? std::stol(argv[1]) : 512),
        steps(argc > 2 ? std::stol(argv[2]) : 100),
        angle(2 * M_PI / static_cast<double>(size)) {}

  [[nodiscard]] HEAT3D_ANYWHERE double exact(long x, long y, long z, double height) const {
    return 1 + height * std::sin(1 + angle * static_cast<double>(x + 2 * y + 3 * z));
  }

  /// Checks every 7th cell of some planes after the last step.
  [[nodiscard]] long count_wrong(const double* cells, long pitch, long first_plane, long planes) const {
    const double height =
        std::pow(1 + 2 * rate * (std::cos(angle) + std::cos(2 * angle) + std::cos(3 * angle) - 3), steps);
    long wrong = 0;
    for (long at = 0; at < size * size * planes; at += 7)
      wrong += std::fabs(cells[at % size + at / size * pitch] -
                         exact(at % size, at / size % size, first_plane + at / size / size, height)) < 1e-11
                   ? 0
                   : 1;
    return wrong;
  }

  /// Returns the exit status.
  [[nodiscard]] int report(long wrong, double seconds) const {
    if (wrong != 0) {
      std::printf("%ld cells are wrong\n", wrong);
      return 1;
    }
    std::printf("step %.4f ms\n", 1e3 * seconds / static_cast<double>(steps - untimed_steps));
    return 0;
  }

  long size, steps;
  double angle;
};

}  // namespace heat3d
