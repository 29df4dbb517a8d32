// Solves A x = b by conjugate gradients across ranks, and checks the result. The tasks are in solver.cpp.

#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <sidus/mpi.hpp>

#include "command_line.hpp"
#include "devices.hpp"
#include "matrices.hpp"
#include "matrix_market.hpp"
#include "ranks.hpp"
#include "row_blocks.hpp"
#include "scramble.hpp"
#include "solver.hpp"

namespace examples::gradients {
namespace {

using sidus::mpi::cluster;

struct options {
  std::optional<std::string> help;
  std::optional<std::string> file;
  std::size_t laplacian = 0;
  std::size_t blocks = 4;
  double tolerance = 1e-8;
  std::size_t iterations = 0;
  std::string fold = "any";
  std::string device = "best";
};

options parse_options(int argc, const char* const* argv) {
  options given;
  command_line line("cg", "Solves A x = b by conjugate gradients on the CPUs or devices of all ranks.");
  line.file(given.file, "A is in this Matrix Market file");
  line.number("--laplacian", given.laplacian, 1, std::size_t{1} << 40,
              "A is the 2-D five-point Laplacian of order N (default: 40000)");
  line.number("--blocks", given.blocks, 1, 256, "How many blocks of rows the ranks share");
  line.number("--tolerance", given.tolerance, 1e-16, 0.1, "The residual to reach, relative to b");
  line.number("--iterations", given.iterations, 1, std::size_t{1} << 40,
              "The most to run (default: 10 times the order)");
  line.choice("--fold", given.fold, {"any", "fixed"}, "The order of sums; a fixed one repeats its rounding");
  line.choice("--device", given.device, {"best", "cpu", "cuda", "opencl"}, "Where the kernels run");
  given.help = line.parse(argc, argv);
  if (given.file && given.laplacian != 0) throw std::runtime_error("give FILE or --laplacian N, not both");
  return given;
}

std::unique_ptr<const symmetric_matrix> load(const options& given, memory_budget& budget) {
  if (given.file) return std::make_unique<listed_matrix>(read_matrix_market_file(*given.file, budget));
  return std::make_unique<laplacian_matrix>(given.laplacian != 0 ? given.laplacian : 40'000);
}

/// Covers all that decides which tasks a rank submits.
std::uint64_t fingerprint(const symmetric_matrix& a, const options& given) {
  std::uint64_t hash = scramble(given.blocks, given.fold == "fixed");
  for_all_entries(a, [&](const entry& at) {
    hash = scramble(scramble(hash, std::bit_cast<std::uint64_t>(at.value)), scramble(at.row, at.column));
  });
  return hash;
}

/// From the original entries, without Sidus.
std::vector<double> product(const symmetric_matrix& a, std::span<const double> x) {
  std::vector<double> y(a.order());
  for_all_entries(a, [&](const entry& at) { y[at.row] += at.value * x[at.column]; });
  return y;
}

double norm(std::span<const double> x) {
  double length = 0;
  for (const double element : x) length = std::hypot(length, element);
  return length;
}

/// A times a fixed vector, scaled to a norm of 1, so that every residual is a relative one.
std::vector<double> right_hand_side(const symmetric_matrix& a) {
  std::vector<double> x(a.order());
  for (std::size_t i = 0; i != x.size(); ++i) x[i] = noise(i, 0);
  std::vector<double> b = product(a, x);
  const double length = norm(b);
  if (!std::isnormal(length)) throw std::runtime_error("the matrix's entries are too large or too small");
  for (double& element : b) element /= length;
  return b;
}

void require_convergence(const progress& end, double tolerance) {
  if (end.state == outcome::out_of_iterations) {
    throw shared_failure(fmt::format("no convergence in {} iterations: the residual is {:.2e}, above {}",
                                     end.iterations, end.residual, tolerance));
  }
  if (end.state == outcome::not_positive_definite) {
    throw shared_failure(fmt::format("the matrix is not positive definite: p'Ap is {:.2e} in iteration {}",
                                     end.curvature, end.iterations));
  }
  if (end.state == outcome::not_finite) {
    throw shared_failure(fmt::format("iteration {} met a number that is not finite", end.iterations));
  }
}

void solve_and_check(sidus::runtime& rt, cluster& world, const options& given, sidus::processor kind) {
  const std::string device = all_or_none([&] { return require_device(rt, kind); });
  memory_budget budget(machine_memory_bytes() / ranks_on_this_machine());
  const auto a = all_or_none([&] { return load(given, budget); });
  row_blocks cut =
      all_or_none([&] { return cut_into_blocks(*a, given.blocks, world.rank(), world.size(), budget); });
  if (!same_on_all_ranks(fingerprint(*a, given))) {
    throw shared_failure("the ranks have different problems; give them the same file and the same options");
  }
  const std::vector<double> b = all_or_none([&] { return right_hand_side(*a); });
  if (world.rank() == 0) {
    fmt::print("matrix: {}, order {}, in {} x {} blocks of which {} have entries\n",
               given.file.value_or("five-point Laplacian"), a->order(), cut.segments.size(),
               cut.segments.size(), cut.blocks.size());
    fmt::print("ranks: {}, the first on {}\n", world.size(), device);
    std::fflush(stdout);
  }

  const method how{.until = {given.tolerance, given.iterations != 0 ? given.iterations : 10 * a->order()},
                   .order = given.fold == "fixed" ? sidus::fold_order::fixed : sidus::fold_order::any,
                   .kind = kind};
  const auto start = std::chrono::steady_clock::now();
  const solution found = solve(rt, world, cut, b, how);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  require_convergence(found.end, given.tolerance);

  std::vector<double> difference = product(*a, found.x);
  for (std::size_t i = 0; i != b.size(); ++i) difference[i] -= b[i];
  const double residual = norm(difference);
  const bool good = residual <= 2 * given.tolerance;  // False for a NaN.
  if (sum_over_ranks(good ? 0 : 1) != 0) {
    throw shared_failure(fmt::format("the iteration reached {:.2e}, but the true residual is {:.2e}; {}",
                                     found.end.residual, residual,
                                     "rounding may not allow this --tolerance"));
  }
  if (world.rank() == 0) {
    fmt::print("converged in {} iterations and {:.3f} s\n", found.end.iterations, elapsed.count());
    fmt::print("true residual {}\n", residual);
  }
}

int run(int argc, const char* const* argv) {
  // The options shape the runtime, so a complaint about them has to wait until the ranks can talk.
  options given;
  std::optional<std::string> complaint;
  try {
    given = parse_options(argc, argv);
  } catch (const std::runtime_error& failure) {
    complaint = failure.what();
  }
  const auto device = choose_device(complaint || given.help ? "cpu" : given.device, sidus::processor::cpu);
  sidus::runtime rt(device.settings());
  cluster world(rt);

  const auto report = [&](const std::exception& failure) {
    if (world.rank() == 0) fmt::print(stderr, "cg: {}\n", failure.what());
    return 1;
  };
  // Every rank throws these two together. Any other exception unwinds the cluster, which ends the job.
  try {
    if (const auto first = first_message(complaint)) throw shared_failure(*first);
    if (const auto help = first_message(given.help)) {
      if (world.rank() == 0) fmt::print("{}", *help);
    } else {
      solve_and_check(rt, world, given, device.kind);
    }
    return 0;
  } catch (const shared_failure& failure) {
    return report(failure);
  } catch (const sidus::task_error& failure) {
    return report(failure);
  }
}

}  // namespace
}  // namespace examples::gradients

int main(int argc, char** argv) try {
  return examples::gradients::run(argc, argv);
} catch (const std::exception& failure) {
  std::fprintf(stderr, "cg: %s\n", failure.what());
  return 1;
}
