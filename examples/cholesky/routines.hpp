#pragma once

// The operations on tiles, once for each kind of processor. L is the lower triangle of a diagonal tile.

#include <cstddef>

#include <sidus/view.hpp>

namespace sidus {
class cuda_queue;
}

namespace examples::cholesky {

using tile = sidus::view<double, 2>;
using const_tile = sidus::view<const double, 2>;
using segment = sidus::view<double>;
using const_segment = sidus::view<const double>;

/// Whether a routine uses a tile as it is or transposed: op(A) is A or Aᵀ.
enum class transpose : bool { no, yes };

/// `Queue` is what a kind of processor passes to a body ahead of the views.
template <class... Queue>
struct routines {
  /// Replaces A by the L of A = L Lᵀ. `info` becomes 0, or the order of a leading minor that is not positive.
  void (*potrf)(Queue..., tile a, sidus::view<int, 0> info);
  /// A ← A L⁻ᵀ.
  void (*trsm)(Queue..., const_tile l, tile a);
  /// C ← C − A Aᵀ, in the lower triangle.
  void (*syrk)(Queue..., const_tile a, tile c);
  /// C ← C − A Bᵀ.
  void (*gemm)(Queue..., const_tile a, const_tile b, tile c);
  /// x ← op(L)⁻¹ x.
  void (*trsv)(Queue..., const_tile l, segment x, transpose op);
  /// y ← op(A) x.
  void (*gemv)(Queue..., const_tile a, const_segment x, segment y, transpose op);
};

using cpu_routines = routines<>;
using gpu_routines = routines<sidus::cuda_queue&>;

/// Holds OpenBLAS to one thread, since Sidus runs a task on each core. Call it before starting the runtime.
[[nodiscard]] const cpu_routines& load_cpu_routines();

/// Loads the module that links cuBLAS and cuSOLVER, for good. Throws a `std::runtime_error` if it cannot.
[[nodiscard]] const gpu_routines& load_gpu_routines();

/// A size as BLAS wants it. A tile that fits in memory has far fewer rows than an `int` can count.
[[nodiscard]] inline int blas_size(std::size_t size) { return static_cast<int>(size); }

}  // namespace examples::cholesky
