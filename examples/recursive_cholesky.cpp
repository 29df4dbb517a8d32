// A Cholesky factorisation in large tiles. A GPU runs a tile's task whole. On the CPUs, the task cuts its
// tiles in four and spawns the same algorithm on the pieces, until they suit one core.

#include <cblas.h>
#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <stdexcept>
#include <vector>

#include <sidus/cuda.hpp>
#include <sidus/sidus.hpp>

#include "command_line.hpp"
#include "devices.hpp"
#include "routines.hpp"

namespace {

using namespace examples::cholesky;

struct options {
  std::size_t size = 4096;
  std::size_t tile = 2048;
  std::size_t leaf = 256;
  std::string device = "best";
};

class factoriser {
 public:
  /// `gpu` is null without a GPU.
  factoriser(sidus::runtime& rt, const cpu_routines& cpu, const gpu_routines* gpu, std::size_t leaf)
      : rt_(rt), cpu_(cpu), gpu_(gpu), leaf_(leaf) {}

  /// Spawns the tasks that replace the lower triangle of a partitioned matrix by its factor.
  void potrf(const sidus::partitioned<sidus::handle<double, 2>>& a) {
    const std::size_t count = a.pieces(0);
    for (std::size_t k = 0; k != count; ++k) {
      spawn_potrf(read_write(a(k, k)));
      for (std::size_t i = k + 1; i != count; ++i) spawn_trsm(read(a(k, k)), read_write(a(i, k)));
      for (std::size_t i = k + 1; i != count; ++i) {
        spawn_syrk(read(a(i, k)), read_write(a(i, i)));
        for (std::size_t j = k + 1; j != i; ++j)
          spawn_gemm(read(a(i, k)), read(a(j, k)), read_write(a(i, j)));
      }
    }
  }

  std::atomic<long> splits{0};
  std::atomic<std::uint64_t> gpu_tasks{0};

 private:
  using input = decltype(read(std::declval<const_tile>()));
  using output = decltype(read_write(std::declval<tile>()));

  /// Whether to split a task on these tiles, which takes at least two rows and columns in each.
  template <class... Tiles>
  bool should_split(const Tiles&... tiles) {
    const bool is_large = ((std::min(tiles.rows(), tiles.columns()) > leaf_) && ...);
    if (is_large) ++splits;
    return is_large;
  }
  static auto quarters(const auto& whole) { return sidus::partition(whole, sidus::split::blocks(2, 2)); }

  /// `whole` is the routine for a GPU, and `body` the task's body for a CPU.
  template <class Routine, class Body, class... Accesses>
  void spawn(const sidus::label& name, Routine gpu_routines::*whole, Body body, Accesses... accesses) {
    const auto on_gpu = gpu_body(gpu_, whole, gpu_tasks);
    gpu_ != nullptr ? rt_.spawn(name, accesses..., body, on_gpu) : rt_.spawn(name, accesses..., body);
  }

  void spawn_potrf(output diagonal) {
    const auto body = [this](tile a, sidus::view<int, 0> info) {
      should_split(a) ? potrf(quarters(a)) : cpu_.potrf(a, info);
    };
    spawn("potrf", &gpu_routines::potrf, body, diagonal, sidus::scratch<int>());
  }

  void spawn_trsm(input diagonal, output below) {
    const auto body = [this](const_tile whole_l, tile whole_a) {
      if (!should_split(whole_l, whole_a)) return cpu_.trsm(whole_l, whole_a);
      const auto l = quarters(whole_l);
      const auto a = quarters(whole_a);
      for (const std::size_t i : {0, 1}) {
        spawn_trsm(read(l(0, 0)), read_write(a(i, 0)));
        spawn_gemm(read(a(i, 0)), read(l(1, 0)), read_write(a(i, 1)));
        spawn_trsm(read(l(1, 1)), read_write(a(i, 1)));
      }
    };
    spawn("trsm", &gpu_routines::trsm, body, diagonal, below);
  }

  void spawn_syrk(input left, output diagonal) {
    const auto body = [this](const_tile whole_a, tile whole_c) {
      if (!should_split(whole_a, whole_c)) return cpu_.syrk(whole_a, whole_c);
      const auto a = quarters(whole_a);
      const auto c = quarters(whole_c);
      for (const std::size_t k : {0, 1}) {
        spawn_syrk(read(a(0, k)), read_write(c(0, 0)));
        spawn_gemm(read(a(1, k)), read(a(0, k)), read_write(c(1, 0)));
        spawn_syrk(read(a(1, k)), read_write(c(1, 1)));
      }
    };
    spawn("syrk", &gpu_routines::syrk, body, left, diagonal);
  }

  void spawn_gemm(input left, input right, output updated) {
    const auto body = [this](const_tile whole_a, const_tile whole_b, tile whole_c) {
      if (!should_split(whole_a, whole_b, whole_c)) return cpu_.gemm(whole_a, whole_b, whole_c);
      const auto a = quarters(whole_a);
      const auto b = quarters(whole_b);
      const auto c = quarters(whole_c);
      for (const std::size_t k : {0, 1}) {
        for (const std::size_t j : {0, 1}) {
          for (const std::size_t i : {0, 1}) spawn_gemm(read(a(i, k)), read(b(j, k)), read_write(c(i, j)));
        }
      }
    };
    spawn("gemm", &gpu_routines::gemm, body, left, right, updated);
  }

  sidus::runtime& rt_;
  const cpu_routines& cpu_;
  const gpu_routines* gpu_;
  const std::size_t leaf_;
};

/// An entry of the matrix, which is positive definite.
double entry(std::size_t i, std::size_t j) {
  return 1 / static_cast<double>(1 + std::max(i, j) - std::min(i, j));
}

/// The largest difference between L Lᵀ x and A x, for a vector x of mixed signs.
double residual(sidus::runtime& rt, const std::vector<double>& factor, std::size_t order) {
  std::vector<double> x(order);
  for (std::size_t i = 0; i != order; ++i) x[i] = std::sin(static_cast<double>(i + 1));
  std::vector<double> product = x;
  const int n = blas_size(order);
  for (const CBLAS_TRANSPOSE op : {CblasTrans, CblasNoTrans})
    cblas_dtrmv(CblasColMajor, CblasLower, op, CblasNonUnit, n, factor.data(), n, product.data(), 1);
  const auto difference = [&](std::size_t i) {
    double sum = 0;
    for (std::size_t j = 0; j != order; ++j) sum += entry(i, j) * x[j];
    return std::isnan(product[i]) ? HUGE_VAL : std::abs(sum - product[i]);
  };
  return sidus::parallel_reduce(rt, "check", 0, order, 0.0, difference, std::ranges::max);
}

void run(const options& given) {
  const cpu_routines& cpu = load_cpu_routines();
  const bool wants_gpu =
      examples::choose_device(given.device, sidus::processor::cpu).kind == sidus::processor::cuda;
  const examples::device_choice device{wants_gpu ? sidus::processor::cuda : sidus::processor::cpu};
  sidus::runtime rt(device.settings());
  fmt::print("order {}, on {}\n", given.size, examples::require_device(rt, device.kind));

  const std::size_t n = given.size;
  std::vector<double> elements(n * n);
  sidus::parallel_for(rt, "fill", 0, n, [&](std::size_t j) {
    for (std::size_t i = j; i != n; ++i) elements[i + j * n] = entry(i, j);
  });
  const auto matrix = rt.matrix("A", elements.data(), n, n, n);
  const std::size_t count = (n + given.tile - 1) / given.tile;
  const auto tiles = rt.partition(matrix, sidus::split::blocks(count, count));

  factoriser tasks(rt, cpu, wants_gpu ? &load_gpu_routines() : nullptr, given.leaf);
  const auto start = std::chrono::steady_clock::now();
  tasks.potrf(tiles);
  rt.wait();
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  fmt::print("{} tasks split themselves and {} ran on the GPU, in {:.3f} s: {:.1f} GFLOP/s\n",
             tasks.splits.load(), tasks.gpu_tasks.load(), took.count(),
             std::pow(static_cast<double>(n), 3) / 3e9 / took.count());

  const double error = residual(rt, elements, n);
  if (error > 1e-10)
    throw std::runtime_error(fmt::format("the factor is wrong: the residual is {:g}", error));
  fmt::print("the factor is right\n");
}

}  // namespace

int main(int argc, char** argv) try {
  options given;
  examples::command_line line("recursive_cholesky", "Factorises a matrix in tiles that split themselves.");
  line.number("--size", given.size, 1, 46'000, "The order of the matrix");
  line.number("--tile", given.tile, 16, 46'000, "The most rows of a tile");
  line.number("--leaf", given.leaf, 8, 46'000,
              "A task on the CPUs splits tiles that have more rows than this");
  line.choice("--device", given.device, {"best", "cpu", "cuda"},
              "The best is a GPU through CUDA, beside the CPUs");
  if (const auto help = line.parse(argc, argv)) {
    fmt::print("{}", *help);
  } else {
    run(given);
  }
  return 0;
} catch (const std::exception& problem) {
  std::fprintf(stderr, "recursive_cholesky: %s\n", problem.what());
  return 1;
}
