#include "solver.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <sidus/cuda.hpp>

#include "ranks.hpp"

namespace examples::cholesky {
namespace {

// Submission runs far ahead of execution. A wait after this many tasks bounds the memory that they take.
constexpr std::size_t tasks_between_waits = 250'000;

}  // namespace

solver::solver(sidus::runtime& rt, sidus::mpi::cluster& world, const problem& posed, const cpu_routines& cpu,
               const gpu_routines* gpu, bool gpu_only)
    : rt_(rt),
      world_(world),
      pattern_(posed.pattern),
      blocks_(posed.pattern.blocks()),
      cpu_(cpu),
      gpu_(gpu),
      gpu_only_(gpu_only),
      a_(world.matrix<double>("A", {blocks_.order, blocks_.order}, {blocks_.tile, blocks_.tile},
                              posed.grid)) {
  if (gpu_ != nullptr) warm_up_gpus();
  // A tile that no task names takes no memory.
  for (std::size_t k = 0; k != blocks_.count(); ++k) {
    assemble(*posed.matrix, k, k);
    for (const std::size_t i : pattern_.below(k)) assemble(*posed.matrix, i, k);
  }
  world_.wait();
}

/// The libraries take longer to load than a large factorisation takes to run, so they load while the CPUs
/// build the tiles.
void solver::warm_up_gpus() {
  constexpr int tasks_per_gpu = 16;
  const std::size_t side = std::min<std::size_t>(blocks_.tile, 2048);
  // A GPU that is too small for the tiles leaves their tasks to the CPUs, but would fail these.
  const auto is_too_small = [&](const sidus::memory_usage& memory) {
    return memory.budget < 3 * side * side * sizeof(double) + 1024;
  };
  const int gpus = rt_.workers(sidus::processor::cuda);
  const std::vector<sidus::memory_usage> memories = rt_.memories();
  if (blocks_.count() < 3 || std::any_of(memories.begin() + 1, memories.begin() + 1 + gpus, is_too_small))
    return;
  for (int index = 0; index != tasks_per_gpu * gpus; ++index) {
    // Their captures make the first half run alone, which spreads them over the streams, and the rest in
    // pairs.
    const auto body = [this, batch = index % tasks_per_gpu < tasks_per_gpu / 2 ? index : index / 2 * 2](
                          sidus::cuda_queue& queue, auto... operands) {
      (void)batch;
      gpu_->warm_up(queue, operands...);
    };
    rt_.submit("warm up", sidus::scratch<double>(side, side), sidus::scratch<double>(side, side),
               sidus::scratch<int>(), sidus::on_cuda_batch(body));
  }
}

void solver::assemble(const symmetric_matrix& matrix, std::size_t row, std::size_t column) {
  world_.submit("assemble", write(a_(row, column)),
                [&matrix, rows = blocks_[row], columns = blocks_[column]](tile a) {
                  for (std::size_t j = 0; j != a.columns(); ++j) std::fill_n(&a(0, j), a.rows(), 0.0);
                  matrix.for_each_entry(rows, columns, [&](const entry& at) {
                    a(at.row - rows.first, at.column - columns.first) = at.value;
                  });
                });
}

/// Submits a task that calls a routine of `cpu_` or, if this rank has them, its twin in `gpu_`.
template <class CpuRoutine, class GpuRoutine, class... Parts>
void solver::submit(const sidus::label& name, CpuRoutine on_cpu, GpuRoutine on_gpu, Parts... parts) {
  const auto cpu_body = sidus::on_cpu([this, on_cpu](auto... operands) {
    (cpu_.*on_cpu)(operands...);
    ++cpu_tasks_;
  });
  if (gpu_only_) {
    world_.submit(name, parts..., gpu_body(gpu_, on_gpu, gpu_tasks_));
  } else if (gpu_ != nullptr) {
    world_.submit(name, parts..., cpu_body, gpu_body(gpu_, on_gpu, gpu_tasks_));
  } else {
    world_.submit(name, parts..., cpu_body);
  }
}

/// The length of the chain of tasks that waits for a tile: two for each step right to the diagonal, then
/// three for each step down it. Running the longest chain first follows the critical path.
sidus::priority solver::urgency(std::size_t row, std::size_t column) const {
  return sidus::priority(static_cast<int>(2 * (row - column) + 3 * (blocks_.count() - row)));
}

/// Submits the tasks that finish column k of the factor and update the columns to its right. Returns the
/// verdict of `potrf`, which as a handle lets a GPU go on without waiting for it.
sidus::mpi::distributed<int, 0> solver::eliminate(std::size_t k) {
  auto info = world_.distribute(rt_.value<int>("info"), a_.owner(k, k));
  submit("potrf", &cpu_routines::potrf, &gpu_routines::potrf, read_write(a_(k, k)), write(info),
         urgency(k, k));

  const std::span<const std::size_t> rows = pattern_.below(k);
  for (const std::size_t i : rows) {
    submit("trsm", &cpu_routines::trsm, &gpu_routines::trsm, read(a_(k, k)), read_write(a_(i, k)),
           urgency(i, k));
  }
  for (std::size_t next = 0; next != rows.size(); ++next) {
    const std::size_t j = rows[next];
    submit("syrk", &cpu_routines::syrk, &gpu_routines::syrk, read(a_(j, k)), read_write(a_(j, j)),
           urgency(j, j));
    for (const std::size_t i : rows.subspan(next + 1)) {
      submit("gemm", &cpu_routines::gemm, &gpu_routines::gemm, read(a_(i, k)), read(a_(j, k)),
             read_write(a_(i, j)), urgency(i, j));
    }
  }
  return info;
}

void solver::factorise() {
  for (std::size_t k = 0; k != blocks_.count();) {
    const std::size_t first = k;
    std::vector<sidus::mpi::distributed<int, 0>> verdicts;
    for (std::size_t tasks = 0; k != blocks_.count() && tasks < tasks_between_waits; ++k) {
      verdicts.push_back(eliminate(k));
      const std::size_t tiles = 1 + pattern_.below(k).size();
      tasks += tiles * (tiles + 1) / 2;
    }
    world_.wait();

    // The columns after a failed one hold nonsense, so only the first failure counts.
    for (std::size_t column = first; column != k; ++column) {
      if (const int info = *world_.acquire(read(verdicts[column - first])); info != 0) {
        throw shared_failure(
            fmt::format("the matrix is not positive definite: the pivot in row {} is not positive",
                        blocks_[column].first + static_cast<std::size_t>(info)));
      }
    }
  }
}

solver::distributed_segment solver::make_segment(const sidus::label& name, std::size_t size, int owner) {
  return world_.distribute(rt_.vector<double>(name, size), owner);
}

/// y ← y − op(L) x. A task runs where its output lives, so giving the product to the tile's owner makes
/// vectors travel instead of tiles. Dropping the product's handle does not wait for its tasks.
void solver::subtract_product(sidus::mpi::distributed_ref<double, 2> l, transpose op,
                              const distributed_segment& x, const distributed_segment& y,
                              sidus::priority level) {
  const auto product = make_segment("product", y.extent(0), l.owner());
  submit("gemv", &cpu_routines::gemv, &gpu_routines::gemv, read(l), read(x), write(product),
         sidus::arguments(op), level);
  world_.submit("subtract", read(product), read_write(y), level, [](const_segment term, segment sum) {
    for (std::size_t i = 0; i != sum.size(); ++i) sum[i] -= term[i];
  });
}

std::vector<double> solver::solve(std::span<const double> b) {
  const std::size_t count = blocks_.count();
  std::vector<distributed_segment> x;
  for (std::size_t k = 0; k != count; ++k) {
    const std::span<const double> part = b.subspan(blocks_[k].first, blocks_[k].size());
    x.push_back(make_segment("x", part.size(), a_.owner(k, k)));
    world_.submit("copy b", write(x[k]), [part](segment to) { std::ranges::copy(part, to.begin()); });
  }

  // L y = b, from the top.
  for (std::size_t k = 0; k != count; ++k) {
    submit("trsv", &cpu_routines::trsv, &gpu_routines::trsv, read(a_(k, k)), read_write(x[k]),
           sidus::arguments(transpose::no), urgency(k, k));
    for (const std::size_t i : pattern_.below(k)) {
      subtract_product(a_(i, k), transpose::no, x[k], x[i], urgency(i, k));
    }
  }

  // Lᵀ x = y, from the bottom.
  for (std::size_t k = count; k-- != 0;) {
    const sidus::priority level(static_cast<int>(k));
    for (std::size_t next = pattern_.below(k).size(); next-- != 0;) {
      const std::size_t i = pattern_.below(k)[next];
      subtract_product(a_(i, k), transpose::yes, x[i], x[k], level);
    }
    submit("trsv", &cpu_routines::trsv, &gpu_routines::trsv, read(a_(k, k)), read_write(x[k]),
           sidus::arguments(transpose::yes), level);
  }
  world_.wait();

  std::vector<double> solution;
  solution.reserve(blocks_.order);
  for (const distributed_segment& part : x) {
    const auto values = world_.acquire(read(part));
    solution.insert(solution.end(), values.begin(), values.end());
  }
  return solution;
}

}  // namespace examples::cholesky
