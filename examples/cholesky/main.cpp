// Solves A x = b on the CPUs and GPUs of all ranks, and checks the result. The tasks are in solver.cpp.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <sidus/mpi.hpp>

#include "check.hpp"
#include "memory_budget.hpp"
#include "options.hpp"
#include "problem.hpp"
#include "ranks.hpp"
#include "routines.hpp"
#include "solver.hpp"

namespace examples::cholesky {
namespace {

using sidus::mpi::cluster;

constexpr double largest_good_error = 1e-12;

template <class... Values>
void print_once(const cluster& world, std::FILE* to, fmt::format_string<Values...> text, Values&&... values) {
  if (world.rank() != 0) return;
  fmt::print(to, text, std::forward<Values>(values)...);
  std::fflush(to);
}

template <class Step>
double seconds_for(Step step) {
  const auto start = std::chrono::steady_clock::now();
  step();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

problem agree_on_problem(const sidus::runtime& rt, const cluster& world, const options& given) {
  const memory_budget budget(machine_memory_bytes() / ranks_on_this_machine());
  const bool has_gpu = given.only != "cpu" && rt.workers(sidus::processor::cuda) > 0;
  const bool uses_gpus = sum_over_ranks(has_gpu ? 1 : 0) != 0;
  problem posed = all_or_none([&] {
    if (rt.workers(sidus::processor::cpu) == 0) {
      throw std::runtime_error("building the tiles needs a CPU worker; set SIDUS_CPU_WORKERS to 1 or more");
    }
    return prepare(given, world.rank(), world.size(), uses_gpus, budget);
  });
  if (!same_on_all_ranks(fingerprint(posed))) {
    throw shared_failure("the ranks have different problems; give them the same file and the same options");
  }
  return posed;
}

/// Null if this rank has no GPU, or cannot load the routines for it.
const gpu_routines* find_gpu_routines(const sidus::runtime& rt, const cluster& world) {
  const gpu_routines* found = nullptr;
  std::optional<std::string> complaint;
  try {
    if (rt.workers(sidus::processor::cuda) > 0) found = &load_gpu_routines();
  } catch (const std::runtime_error& failure) {
    complaint = fmt::format("going on with CPUs, since the GPU routines did not load: {}", failure.what());
  }
  if (const auto first = first_message(complaint)) print_once(world, stderr, "solve: {}\n", *first);
  return found;
}

void describe(const cluster& world, const problem& posed) {
  const blocking& blocks = posed.pattern.blocks();
  print_once(world, stdout, "matrix: {}, order {}\n", posed.name, blocks.order);
  print_once(world, stdout, "ranks: {}, as a {} x {} grid\n", world.size(), posed.grid.rows,
             posed.grid.columns);
  print_once(world, stdout, "tiles: {} stored of {} in the lower triangle, each up to {} x {}\n",
             posed.pattern.tile_count(), blocks.count() * (blocks.count() + 1) / 2, blocks.tile, blocks.tile);
}

product multiply_together(const cluster& world, const symmetric_matrix& a, std::span<const double> x) {
  product sums =
      multiply(a, x, static_cast<std::size_t>(world.rank()), static_cast<std::size_t>(world.size()));
  sum_over_ranks(sums.values);
  sum_over_ranks(sums.row_sums);
  return sums;
}

void solve_and_check(sidus::runtime& rt, cluster& world, const cpu_routines& cpu, const problem& posed,
                     std::string_view only) {
  const symmetric_matrix& a = *posed.matrix;
  const std::vector<double> b = multiply_together(world, a, intended_solution(a.order())).values;
  const gpu_routines* gpu = only == "cpu" ? nullptr : find_gpu_routines(rt, world);
  if (sum_over_ranks(only == "gpu" && gpu == nullptr ? 1 : 0) != 0)
    throw shared_failure("--only gpu needs a CUDA GPU on every rank");
  solver tiles(rt, world, posed, cpu, gpu, only == "gpu");

  const double seconds = seconds_for([&] { tiles.factorise(); });
  print_once(world, stdout, "factorisation: {:.3f} s, {:.1f} GFLOP/s\n", seconds,
             posed.pattern.flops() / seconds / 1e9);
  const auto cpu_tasks = sum_over_ranks(tiles.cpu_tasks());
  const auto gpu_tasks = sum_over_ranks(tiles.gpu_tasks());
  print_once(world, stdout, "tasks: {} on CPUs, {} on GPUs\n", cpu_tasks, gpu_tasks);

  std::vector<double> x;
  print_once(world, stdout, "sweeps: {:.3f} s\n", seconds_for([&] { x = tiles.solve(b); }));

  const double error = backward_error(multiply_together(world, a, x), x, b);
  print_once(world, stdout, "backward error {:.2e}\n", error);
  const bool good = error <= largest_good_error;  // False for a NaN.
  if (sum_over_ranks(good ? 0 : 1) != 0) {
    throw shared_failure(
        fmt::format("the solution is wrong: its error is not within {}", largest_good_error));
  }
}

int run(int argc, const char* const* argv) {
  const cpu_routines& cpu = load_cpu_routines();
  sidus::runtime rt;
  cluster world(rt);

  // Every rank throws these two together. Any other exception unwinds the cluster, which ends the job.
  try {
    const options given = all_or_none([&] { return parse_options(argc, argv); });
    if (const auto help = first_message(given.help)) {
      print_once(world, stdout, "{}", *help);
    } else {
      const problem posed = agree_on_problem(rt, world, given);
      describe(world, posed);
      solve_and_check(rt, world, cpu, posed, given.only);
    }
    return EXIT_SUCCESS;
  } catch (const shared_failure& failure) {
    print_once(world, stderr, "solve: {}\n", failure.what());
  } catch (const sidus::task_error& failure) {
    print_once(world, stderr, "solve: {}\n", failure.what());
  }
  return EXIT_FAILURE;
}

}  // namespace
}  // namespace examples::cholesky

int main(int argc, char** argv) {
  try {
    return examples::cholesky::run(argc, argv);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "solve: %s\n", failure.what());
    return EXIT_FAILURE;
  }
}
