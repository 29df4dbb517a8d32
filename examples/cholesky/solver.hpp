#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <sidus/mpi.hpp>

#include "problem.hpp"
#include "routines.hpp"

namespace examples::cholesky {

/// The tasks of a tiled Cholesky factorisation and solve. Every rank makes the same calls, and each call
/// returns when its tasks have ended on all ranks.
class solver {
 public:
  /// Builds the tiles of the matrix on their owners. `gpu` is null on a rank that uses only its CPUs.
  solver(sidus::runtime& rt, sidus::mpi::cluster& world, const problem& posed, const cpu_routines& cpu,
         const gpu_routines* gpu, bool gpu_only);

  /// Replaces the matrix by its factor. Throws `shared_failure` if it is not positive definite.
  void factorise();
  /// Gives every rank the x of A x = b, using the factor.
  [[nodiscard]] std::vector<double> solve(std::span<const double> b);

  /// The calls of tile routines that this rank has made so far.
  [[nodiscard]] std::uint64_t cpu_tasks() const { return cpu_tasks_; }
  [[nodiscard]] std::uint64_t gpu_tasks() const { return gpu_tasks_; }

 private:
  using distributed_segment = sidus::mpi::distributed<double>;

  template <class CpuRoutine, class GpuRoutine, class... Parts>
  void submit(const sidus::label& name, CpuRoutine on_cpu, GpuRoutine on_gpu, Parts... parts);

  void warm_up_gpus();
  void assemble(const symmetric_matrix& matrix, std::size_t row, std::size_t column);
  sidus::mpi::distributed<int, 0> eliminate(std::size_t k);
  [[nodiscard]] sidus::priority urgency(std::size_t row, std::size_t column) const;

  distributed_segment make_segment(const sidus::label& name, std::size_t size, int owner);
  void subtract_product(sidus::mpi::distributed_ref<double, 2> l, transpose op, const distributed_segment& x,
                        const distributed_segment& y, sidus::priority level);

  sidus::runtime& rt_;
  sidus::mpi::cluster& world_;
  const tile_pattern& pattern_;
  blocking blocks_;
  const cpu_routines& cpu_;
  const gpu_routines* gpu_;
  bool gpu_only_;
  sidus::mpi::tiled_matrix<double> a_;
  std::atomic<std::uint64_t> cpu_tasks_ = 0;
  std::atomic<std::uint64_t> gpu_tasks_ = 0;
};

}  // namespace examples::cholesky
