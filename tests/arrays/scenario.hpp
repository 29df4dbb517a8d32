#pragma once

// A random program on two arrays, which checks itself against a model that has no tiles.

#include <functional>
#include <span>
#include <vector>

#include <sidus/mpi.hpp>

namespace sidus::test {

struct rank_under_test {
  runtime& rt;
  mpi::cluster& world;
};

/// Makes up a program from the seed, submits it on each of these ranks, and calls `finish` to run it. Ghosts
/// for `for_each_tile` are copied by the first worker of the kind `copier`.
void run_scenario(unsigned seed, std::span<const rank_under_test> ranks, const std::function<void()>& finish,
                  processor copier = processor::cpu);

}  // namespace sidus::test
