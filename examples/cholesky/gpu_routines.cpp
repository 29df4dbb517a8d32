// The module that `load_gpu_routines` opens. Every routine enqueues its work and returns without waiting.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

#include <sidus/cuda.hpp>

#include "routines.hpp"
#include "substitution.hpp"

namespace examples::cholesky {
namespace {

constexpr double zero = 0;
constexpr double one = 1;
constexpr double minus_one = -1;

/// A product with this many elements fills a GPU, and is quicker in a call of its own.
constexpr std::size_t least_lone_product = std::size_t{2048} * 1024;
constexpr std::size_t largest_batched_syrk = 512;
constexpr std::size_t widest_substitution = 128;

void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(status));
}

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string(call) + ": " + cublasGetStatusString(status));
}

void check(cusolverStatus_t status, const char* call) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string(call) + ": cuSOLVER status " + std::to_string(status));
}

cublasOperation_t operation(transpose op) { return op == transpose::yes ? CUBLAS_OP_T : CUBLAS_OP_N; }

/// Scratch memory on the current device. A stream runs its work in order, so its tasks can share a buffer.
/// The buffers last until the process ends, because a static destructor is too late to call CUDA.
double* workspace(cudaStream_t stream, int elements) {
  struct buffer {
    void* memory = nullptr;
    std::size_t bytes = 0;
  };
  static std::mutex mutex;
  static std::map<cudaStream_t, buffer> buffers;

  std::unique_lock lock(mutex);
  buffer& mine = buffers[stream];
  lock.unlock();  // A stream is given to one body at a time, and a map's elements never move.

  const std::size_t bytes = static_cast<std::size_t>(std::max(elements, 1)) * sizeof(double);
  if (mine.bytes < bytes) {
    if (mine.memory != nullptr) {
      check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
      check(cudaFree(mine.memory), "cudaFree");
      mine = {};
    }
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "cudaMalloc");
    mine = {memory, bytes};
  }
  return static_cast<double*>(mine.memory);
}

// `info` is a handle like any other, so cuSOLVER writes it on the device and Sidus fetches it when it is
// read.
void potrf(sidus::cuda_queue& queue, tile a, sidus::view<int, 0> info) {
  const int order = blas_size(a.rows());
  const int ld = blas_size(a.ld());
  int elements = 0;
  check(cusolverDnDpotrf_bufferSize(queue.cusolver(), CUBLAS_FILL_MODE_LOWER, order, a.data(), ld, &elements),
        "cusolverDnDpotrf_bufferSize");
  check(cusolverDnDpotrf(queue.cusolver(), CUBLAS_FILL_MODE_LOWER, order, a.data(), ld,
                         workspace(queue.stream(), elements), elements, info.data()),
        "cusolverDnDpotrf");
}

/// The same rectangle of each tile of a batch, whose tiles all have one shape.
template <class Batch>
struct blocks {
  [[nodiscard]] auto* start(std::size_t task) const {
    return tiles[task].data() + top + left * tiles[task].ld();
  }
  [[nodiscard]] auto starts() const {
    return tiles.on_device([this](std::size_t task) { return start(task); }).data();
  }
  [[nodiscard]] int ld() const { return blas_size(tiles[0].ld()); }

  Batch tiles;
  std::size_t top = 0;
  std::size_t left = 0;
};

/// C ← C − A Bᵀ, where C has `m` rows and `n` columns, and A and B have `k` columns.
void subtract_products(sidus::cuda_queue& queue, std::size_t m, std::size_t n, std::size_t k,
                       blocks<const_tile_batch> a, blocks<const_tile_batch> b, blocks<tile_batch> c) {
  const std::size_t tasks = c.tiles.size();
  if (tasks > 1 && m * n < least_lone_product) {
    return check(cublasDgemmBatched(queue.cublas(), CUBLAS_OP_N, CUBLAS_OP_T, blas_size(m), blas_size(n),
                                    blas_size(k), &minus_one, a.starts(), a.ld(), b.starts(), b.ld(), &one,
                                    c.starts(), c.ld(), blas_size(tasks)),
                 "cublasDgemmBatched");
  }
  for (std::size_t task = 0; task != tasks; ++task) {
    check(cublasDgemm(queue.cublas(), CUBLAS_OP_N, CUBLAS_OP_T, blas_size(m), blas_size(n), blas_size(k),
                      &minus_one, a.start(task), a.ld(), b.start(task), b.ld(), &one, c.start(task), c.ld()),
          "cublasDgemm");
  }
}

void gemm(sidus::cuda_queue& queue, const_tile_batch a, const_tile_batch b, tile_batch c) {
  subtract_products(queue, c[0].rows(), c[0].columns(), a[0].columns(), {a}, {b}, {c});
}

void syrk(sidus::cuda_queue& queue, const_tile_batch a, tile_batch c) {
  // cuBLAS has no batched syrk. For small tiles, twice the work in one launch is quicker.
  if (c.size() > 1 && c[0].rows() <= largest_batched_syrk) return gemm(queue, a, a, c);
  for (std::size_t task = 0; task != c.size(); ++task) {
    check(cublasDsyrk(queue.cublas(), CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, blas_size(c[0].rows()),
                      blas_size(a[0].columns()), &minus_one, a[task].data(), blas_size(a[0].ld()), &one,
                      c[task].data(), blas_size(c[0].ld())),
          "cublasDsyrk");
  }
}

/// Solves for a stretch of columns, by halves.
void solve_columns(sidus::cuda_queue& queue, const_tile_batch l, tile_batch a, substitution stretch) {
  if (stretch.columns <= widest_substitution)
    return check(launch_substitution(queue.stream(), stretch), "the substitution");
  const std::size_t first = stretch.first;
  const std::size_t half = (stretch.columns / widest_substitution + 1) / 2 * widest_substitution;
  const std::size_t rest = stretch.columns - half;
  stretch.columns = half;
  solve_columns(queue, l, a, stretch);
  subtract_products(queue, stretch.rows, rest, half, {a, 0, first}, {l, first + half, first},
                    {a, 0, first + half});
  stretch.first += half;
  stretch.columns = rest;
  solve_columns(queue, l, a, stretch);
}

// The trsm of cuBLAS makes a launch for about every 16 columns, and its stream idles between them.
void trsm(sidus::cuda_queue& queue, const_tile_batch l, tile_batch a) {
  solve_columns(queue, l, a,
                {.l = l.pointers(),
                 .a = a.pointers(),
                 .tiles = a.size(),
                 .l_ld = l[0].ld(),
                 .a_ld = a[0].ld(),
                 .rows = a[0].rows(),
                 .first = 0,
                 .columns = a[0].columns()});
}

void warm_up(sidus::cuda_queue& queue, tile_batch a, tile_batch c,
             sidus::cuda_batch<sidus::view<int, 0>> info) {
  for (std::size_t task = 0; task != a.size(); ++task) {
    for (const tile& each : {a[task], c[task]})
      check(cudaMemsetAsync(each.data(), 0, each.size() * sizeof(double), queue.stream()), "cudaMemsetAsync");
  }
  potrf(queue, a[0], info[0]);
  trsm(queue, a, c);
  syrk(queue, a, c);
  gemm(queue, a, a, c);
}

void trsv(sidus::cuda_queue& queue, const_tile l, segment x, transpose op) {
  check(cublasDtrsv(queue.cublas(), CUBLAS_FILL_MODE_LOWER, operation(op), CUBLAS_DIAG_NON_UNIT,
                    blas_size(l.rows()), l.data(), blas_size(l.ld()), x.data(), 1),
        "cublasDtrsv");
}

void gemv(sidus::cuda_queue& queue, const_tile a, const_segment x, segment y, transpose op) {
  check(cublasDgemv(queue.cublas(), operation(op), blas_size(a.rows()), blas_size(a.columns()), &one,
                    a.data(), blas_size(a.ld()), x.data(), 1, &zero, y.data(), 1),
        "cublasDgemv");
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const gpu_routines solve_gpu_routines{potrf, trsm, syrk,   gemm,
                                                                                trsv,  gemv, warm_up};

}  // namespace examples::cholesky
