#pragma once

// The operations on tiles, once for each kind of processor. L is the lower triangle of a diagonal tile.

#include <atomic>
#include <cstddef>
#include <cstdint>

#include <sidus/cuda.hpp>

namespace examples::cholesky {

using tile = sidus::view<double, 2>;
using const_tile = sidus::view<const double, 2>;
using segment = sidus::view<double>;
using const_segment = sidus::view<const double>;

/// Whether a routine uses a tile as it is or transposed: op(A) is A or Aᵀ.
enum class transpose : bool { no, yes };

struct cpu_routines {
  /// Replaces A by the L of A = L Lᵀ. `info` becomes 0, or the order of a leading minor that is not positive.
  void (*potrf)(tile a, sidus::view<int, 0> info);
  /// A ← A L⁻ᵀ.
  void (*trsm)(const_tile l, tile a);
  /// C ← C − A Aᵀ, in the lower triangle. The rest of C may change.
  void (*syrk)(const_tile a, tile c);
  /// C ← C − A Bᵀ.
  void (*gemm)(const_tile a, const_tile b, tile c);
  /// x ← op(L)⁻¹ x.
  void (*trsv)(const_tile l, segment x, transpose op);
  /// y ← op(A) x.
  void (*gemv)(const_tile a, const_segment x, segment y, transpose op);
};

/// The tiles of one operand, for all the tasks of a batch.
using tile_batch = sidus::cuda_batch<tile>;
using const_tile_batch = sidus::cuda_batch<const_tile>;

/// The same operations. The frequent ones take a batch, since one small tile is far from filling a GPU.
struct gpu_routines {
  void (*potrf)(sidus::cuda_queue& queue, tile a, sidus::view<int, 0> info);
  void (*trsm)(sidus::cuda_queue& queue, const_tile_batch l, tile_batch a);
  void (*syrk)(sidus::cuda_queue& queue, const_tile_batch a, tile_batch c);
  void (*gemm)(sidus::cuda_queue& queue, const_tile_batch a, const_tile_batch b, tile_batch c);
  void (*trsv)(sidus::cuda_queue& queue, const_tile l, segment x, transpose op);
  void (*gemv)(sidus::cuda_queue& queue, const_tile a, const_segment x, segment y, transpose op);

  /// Has the libraries load their code for this stream and this size of tile, by working on nonsense.
  void (*warm_up)(sidus::cuda_queue& queue, tile_batch a, tile_batch c,
                  sidus::cuda_batch<sidus::view<int, 0>> info);
};

/// Only for a program that links the routines. Others call `load_gpu_routines`.
extern "C" [[gnu::visibility("default")]] const gpu_routines solve_gpu_routines;

template <class... Operands>
using gpu_routine = void (*gpu_routines::*)(sidus::cuda_queue&, Operands...);

/// A body that calls one of a GPU's routines, and counts its task.
template <class... Operands>
auto gpu_body(const gpu_routines* gpu, gpu_routine<Operands...> routine, std::atomic<std::uint64_t>& tasks) {
  return sidus::on_cuda([gpu, routine, &tasks](sidus::cuda_queue& queue, auto... operands) {
    (gpu->*routine)(queue, operands...);
    ++tasks;
  });
}

/// The same for a routine that takes a batch. There is still a task for each tile, and the GPU gathers them.
template <class... Operands>
auto gpu_body(const gpu_routines* gpu, gpu_routine<const_tile_batch, Operands...> routine,
              std::atomic<std::uint64_t>& tasks) {
  return sidus::on_cuda_batch([gpu, routine, &tasks](sidus::cuda_queue& queue, auto first, auto... rest) {
    (gpu->*routine)(queue, first, rest...);
    tasks += first.size();
  });
}

/// Holds OpenBLAS to one thread, since Sidus runs a task on each core. Call it before starting the runtime.
[[nodiscard]] const cpu_routines& load_cpu_routines();

/// Loads the module that links cuBLAS and cuSOLVER, for good. Throws a `std::runtime_error` if it cannot.
[[nodiscard]] const gpu_routines& load_gpu_routines();

/// A size as BLAS wants it. A tile that fits in memory has far fewer rows than an `int` can count.
[[nodiscard]] inline int blas_size(std::size_t size) { return static_cast<int>(size); }

}  // namespace examples::cholesky
