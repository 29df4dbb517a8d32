// Heat spreads through a periodic cube. With nvcc, this file runs on GPUs too.

#include "simulation.hpp"

#include <chrono>

#include "wave.hpp"

namespace examples::heat3d {

using sidus::cells, sidus::point;

struct diffuse {
  SIDUS_ANYWHERE void operator()(point<3> i, cells<double, 3> next, cells<const double, 3> u) const {
    const double around =
        u(i, -1, 0, 0) + u(i, 1, 0, 0) + u(i, 0, -1, 0) + u(i, 0, 1, 0) + u(i, 0, 0, -1) + u(i, 0, 0, 1);
    next(i) = u(i) + rate * (around - 6 * u(i));
  }
};

result simulate(sidus::runtime& rt, sidus::mpi::cluster& world, const options& given) {
  sidus::mpi::array<double, 3> u(world, "u", given.size, given.tile, {.ghosts = {.width = 1}});
  sidus::mpi::array<double, 3> next(world, "next", u);
  const std::size_t all_steps = given.steps + (given.load ? load(world, *given.load, u) : 0);
  const wave start(given.size, 0), exact(given.size, all_steps);
  const auto fill = [=] SIDUS_ANYWHERE(point<3> i, cells<double, 3> to) { to(i) = start(i); };
  if (!given.load) sidus::for_each(world, "fill", write(u), fill);

  const auto step = [&] {
    sidus::for_each(world, "diffuse", write(next), read(u.with_ghosts()), diffuse{});
    std::swap(u, next);
  };
  const auto ten_steps = world.record([&] {
    for (int k = 0; k != 10; ++k) step();
  });
  const auto advance = [&](std::size_t steps) {
    world.replay(ten_steps, steps / 10);
    for (std::size_t k = 0; k != steps % 10; ++k) step();
    world.wait();
    return std::chrono::steady_clock::now();
  };
  const std::size_t untimed = given.steps / 20 * 10;  // The first steps allocate memory and build graphs.
  const auto began = advance(untimed);
  const std::chrono::duration<double, std::milli> took = advance(given.steps - untimed) - began;
  if (given.save) save(world, *given.save, u, all_steps);

  const auto error = world.distribute(rt.value<double>("error"), 0);
  sidus::for_each(world, "compare", read(u), reduce(error, 0.0, std::ranges::max),
                  [=] SIDUS_ANYWHERE(point<3> i, cells<const double, 3> found, double& most) {
                    most = std::fmax(most, exact.distance(i, found(i)));
                  });
  return {*world.acquire(read(error)), took.count() / static_cast<double>(given.steps - untimed), all_steps};
}

}  // namespace examples::heat3d
