// The loops of heat. With nvcc, they run on GPUs too.

#include "simulation.hpp"

#include <cmath>
#include <functional>

namespace examples::stencil {

using sidus::cells, sidus::point;

/// The exact solution. A step does nothing to a wave but scale it.
struct wave {
  wave(std::size_t size, std::size_t steps)
      : angle(2 * M_PI / static_cast<double>(size)),
        height(std::pow(1 + rate * (2 * std::cos(angle) + 2 * std::cos(3 * angle) - 4), steps)) {}
  SIDUS_ANYWHERE double operator()(point<2> i) const {
    return 1 + height * std::sin(1 + angle * static_cast<double>(i[0] + 3 * i[1]));
  }
  double angle, height;
};

struct diffuse {
  SIDUS_ANYWHERE void operator()(point<2> i, cells<double, 2> next, cells<const double, 2> u) const {
    next(i) = u(i) + rate * (u(i, -1, 0) + u(i, 1, 0) + u(i, 0, -1) + u(i, 0, 1) - 4 * u(i));
  }
};

void fill(sidus::mpi::cluster& world, const field& u) {
  const wave start(u.extent(0), 0);
  sidus::for_each(world, "fill", write(u),
                  [=] SIDUS_ANYWHERE(point<2> i, cells<double, 2> to) { to(i) = start(i); });
}

void step(sidus::mpi::cluster& world, const field& next, const field& u) {
  sidus::for_each(world, "diffuse", write(next), read(u.with_ghosts()), diffuse{});
}

double error_of(sidus::runtime& rt, sidus::mpi::cluster& world, const field& u, std::size_t steps) {
  const wave exact(u.extent(0), steps);
  const auto squares = world.distribute(rt.value<double>("squares"), 0);
  sidus::for_each(world, "compare", read(u), reduce(squares, 0.0, std::plus{}),
                  [=] SIDUS_ANYWHERE(point<2> i, cells<const double, 2> found, double& sum) {
                    sum += (found(i) - exact(i)) * (found(i) - exact(i));
                  });
  return std::sqrt(*world.acquire(read(squares))) / static_cast<double>(u.extent(0));
}

}  // namespace examples::stencil
