// Particles sink through a fluid, each to the height at which it floats. They begin evenly spread, and gather
// near the bottom, so the ranks that own the lowest layers get ever more of the work until those move.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <sidus/mpi.hpp>

#include "job.hpp"
#include "ranks.hpp"
#include "scramble.hpp"

namespace {

struct options {
  std::size_t particles = 100'000;
  std::size_t layers = 256;
  std::size_t steps = 200;
  std::size_t period = 25;
};

/// Heights are whole numbers, so that the check can be exact.
struct particle {
  std::uint64_t id;
  std::int64_t height;
  std::int64_t floats_at;
};
using particles = std::vector<particle>;
using layer_list = std::vector<sidus::mpi::distributed<particles, 0>>;

struct fluid {
  static constexpr std::int64_t layer_height = 1 << 20;
  static constexpr std::int64_t kicks = 32;

  [[nodiscard]] std::int64_t top() const { return static_cast<std::int64_t>(layers) * layer_height - 1; }
  [[nodiscard]] static std::size_t layer_of(const particle& one) {
    return static_cast<std::size_t>(one.height / layer_height);
  }
  /// The particles are numbered from the bottom, and each layer starts with an equal share.
  [[nodiscard]] std::size_t first_in(std::size_t layer) const {
    return (layer * count + layers - 1) / layers;
  }
  [[nodiscard]] particle at_start(std::size_t id) const {
    const auto height = static_cast<std::int64_t>(id * layers / count) * layer_height + layer_height / 2;
    const std::int64_t part = 1024 * height / top();
    return {id, height, height / 6 + 5 * (height * part / 1024) * part / 6144};
  }
  /// A drift and Brownian motion, which together cover less than a layer.
  void advance(particle& one, std::size_t step) const {
    constexpr std::int64_t fastest = layer_height / kicks * 7 / 8, jitter = layer_height / kicks / 8;
    std::uint64_t random = examples::scramble(one.id, step);
    for (std::int64_t kick = 0; kick != kicks; ++kick) {
      random = examples::scramble(random, one.id);
      const std::int64_t drift = std::clamp((one.floats_at - one.height) / 64, -fastest, fastest);
      const auto noise = static_cast<std::int64_t>(random >> 32) % (2 * jitter) - jitter;
      one.height = std::clamp(one.height + drift + noise, std::int64_t{0}, top());
    }
  }

  std::size_t layers;
  std::size_t count;
};

layer_list make_layers(const examples::job& here, const std::string& name, std::size_t layers) {
  layer_list made;
  for (std::size_t layer = 0; layer != layers; ++layer) {
    const auto owner = static_cast<int>(layer * static_cast<std::size_t>(here.world.size()) / layers);
    made.push_back(
        here.world.distribute(here.rt.value<particles>(fmt::format("{}[{}]", name, layer)), owner));
  }
  return made;
}

/// What each layer holds, and what has just left it.
struct column {
  layer_list inside, sinking, rising;
};

void submit_step(sidus::mpi::cluster& world, const fluid& medium, const column& all, std::size_t step) {
  for (std::size_t layer = 0; layer != medium.layers; ++layer) {
    world.submit("move", read_write(all.inside[layer]), write(all.sinking[layer]), write(all.rising[layer]),
                 [=](particles& inside, particles& sinking, particles& rising) {
                   sinking.clear();
                   rising.clear();
                   for (particle& one : inside) {
                     medium.advance(one, step);
                     if (fluid::layer_of(one) != layer)
                       (fluid::layer_of(one) < layer ? sinking : rising).push_back(one);
                   }
                   std::erase_if(inside, [&](const particle& one) { return fluid::layer_of(one) != layer; });
                 });
  }
  const auto take = [](particles& inside, const particles& more) {
    inside.insert(inside.end(), more.begin(), more.end());
  };
  for (std::size_t layer = 1; layer != medium.layers; ++layer) {
    world.submit("take", read_write(all.inside[layer - 1]), read(all.sinking[layer]), take);
    world.submit("take", read_write(all.inside[layer]), read(all.rising[layer - 1]), take);
  }
}

/// Every particle must be there once, in the right layer, and a sample must be where a plain loop puts them.
/// Returns how many are on this rank.
std::uint64_t check(sidus::mpi::cluster& world, const fluid& medium, const layer_list& layers,
                    std::size_t steps) {
  std::uint64_t found = 0, wrong = 0, digest = 0;
  for (std::size_t layer = 0; layer != layers.size(); ++layer) {
    const auto held = world.acquire(read(layers[layer]), on_owner_of(layers[layer]));
    if (!held) continue;
    for (const particle& one : **held) {
      ++found;
      digest += examples::scramble(one.id, 0);
      particle expected = one.id % 64 == 0 ? medium.at_start(one.id) : one;
      for (std::size_t step = 0; one.id % 64 == 0 && step != steps; ++step) medium.advance(expected, step);
      wrong += expected.height != one.height || fluid::layer_of(one) != layer ? 1 : 0;
    }
  }
  digest = examples::sum_over_ranks(digest);
  for (std::size_t id = 0; id != medium.count; ++id) digest -= examples::scramble(id, 0);
  if (examples::sum_over_ranks(wrong) != 0 || digest != 0)
    throw examples::shared_failure("the particles are wrong");
  return found;
}

void run(const examples::job& here, const options& given) {
  sidus::mpi::cluster& world = here.world;
  examples::require_memory(4.0 * sizeof(particle) * static_cast<double>(given.particles), "--particles");
  const fluid medium{given.layers, given.particles};
  const column all{make_layers(here, "inside", given.layers), make_layers(here, "sinking", given.layers),
                   make_layers(here, "rising", given.layers)};
  for (std::size_t layer = 0; layer != given.layers; ++layer) {
    world.submit("fill", write(all.inside[layer]), [=](particles& inside) {
      inside.clear();
      for (std::size_t id = medium.first_in(layer); id != medium.first_in(layer + 1); ++id)
        inside.push_back(medium.at_start(id));
    });
  }

  const bool prints = world.rank() == 0;
  if (prints)
    fmt::print("{} particles in {} layers on {} ranks\n", given.particles, given.layers, world.size());
  sidus::mpi::balancer balancer(world, all.inside, all.sinking, all.rising);
  sidus::mpi::load_report load;
  for (std::size_t step = 1; step <= given.steps; ++step) {
    submit_step(world, medium, all, step - 1);
    if (step % given.period != 0 && step != given.steps) continue;
    load = balancer.rebalance();
    if (!prints) continue;
    fmt::print("step {:4}: the busiest rank took {:.2f} of the mean time{}\n", step, load.measured,
               load.moved ? fmt::format("; layers move, for {:.2f}", load.expected) : "");
  }

  std::vector<double> counts(static_cast<std::size_t>(world.size()));
  counts[static_cast<std::size_t>(world.rank())] =
      static_cast<double>(check(world, medium, all.inside, given.steps));
  examples::sum_over_ranks(counts);
  if (!prints) return;
  fmt::print("the particles are right, and the fullest rank has {:.2f} of the mean number\n",
             std::ranges::max(counts) * world.size() / static_cast<double>(given.particles));
  fmt::print("imbalance {:.3f} x\n", load.measured);
}

}  // namespace

int main(int argc, char** argv) {
  options given;
  examples::command_line line("particles",
                              "Lets particles sink through layers, which it rebalances among the MPI ranks.");
  line.number("--particles", given.particles, 1, 1'000'000'000, "How many particles there are");
  line.number("--layers", given.layers, 1, 100'000, "How many layers the fluid has");
  line.number("--steps", given.steps, 1, 1'000'000, "How many steps to take");
  line.number("--period", given.period, 1, 1'000'000, "Rebalance after so many steps, and at the end");
  return run_job(line, argc, argv, "cpu", [&](const examples::job& here) { run(here, given); });
}
