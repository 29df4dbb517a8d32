#pragma once

// Runs the body of a `for_each` over all the tiles of a task in one kernel. Only nvcc reads this header.
//
// A thread walks along the last dimension, so it looks up the tiles of its other neighbours once. The
// pointers travel in the kernel's parameters, so a launch copies nothing and can be captured in a graph.

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>

#include <sidus/cuda.hpp>
#include <sidus/detail/cpu_loop.hpp>

namespace sidus::detail {

template <std::size_t Operands, std::size_t Pointers>
struct kernel_work {
  loop_space space;
  loop_operand operands[Operands];
  void* pointers[Pointers];
};

/// `based_on` says what a base is for. Its value is 0.
template <class Operand>
using base_of = char*;

/// Thread 0 of the block gets the total of all its threads' values.
template <class Operand, class T>
__device__ T total_of_block(const Operand& operand, T value) {
  constexpr unsigned warp = 32, warps = launch_shape::threads / warp;
  constexpr std::size_t words = (sizeof(T) + sizeof(unsigned) - 1) / sizeof(unsigned);
  __shared__ unsigned of_warps[warps][words];
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  unsigned bits[words] = {};
  T other = value;
  for (unsigned distance = warp / 2; distance != 0; distance /= 2) {
    memcpy(bits, &value, sizeof(T));
    for (unsigned& word : bits) word = __shfl_xor_sync(~0U, word, distance);
    memcpy(&other, bits, sizeof(T));
    value = operand.combined(value, other);
  }
  __syncthreads();  // An earlier total may still be in the shared memory.
  if (thread % warp == 0) memcpy(of_warps[thread / warp], &value, sizeof(T));
  __syncthreads();
  for (unsigned k = 1; thread == 0 && k != warps; ++k) {
    memcpy(&other, of_warps[k], sizeof(T));
    value = operand.combined(value, other);
  }
  return value;
}

template <class Operand, class State>
__device__ void store_block_total(const Operand& operand, const State& state, void* const* pointers) {
  if constexpr (Operand::kind == operand_kind::total) {
    const auto total = total_of_block(operand, state.lane[0]);
    if (threadIdx.x == 0 && threadIdx.y == 0)
      static_cast<typename Operand::element*>(pointers[1])[std::size_t{blockIdx.y} * gridDim.x + blockIdx.x] =
          total;
  }
}

template <class Operand, class T>
__global__ void add_block_totals(Operand operand, T* total, const T* of_blocks, std::size_t blocks) {
  T sum = operand.identity;
  for (std::size_t k = threadIdx.x; k < blocks; k += blockDim.x) sum = operand.combined(sum, of_blocks[k]);
  sum = total_of_block(operand, sum);
  if (threadIdx.x == 0) *total = operand.combined(*total, sum);
}

template <std::size_t Rank, class Body, class... Operands>
struct device_sweep {
  static constexpr std::size_t inner = Rank - 1;
  /// So many points' loads are under way together.
  static constexpr int unrolled = 2;
  /// A thread has few registers for loads, so it asks the cache for its line this far ahead.
  static constexpr int ahead = 8;

  template <class Work, std::size_t... K>
  __device__ __forceinline__ static void run(const Work& work, const Body& body,
                                             std::index_sequence<K...> order, const Operands&... operands,
                                             base_of<Operands>... bases) {
    const launch_shape& shape = work.space.launch;
    // The last row of tiles may be short.
    const std::size_t tile = std::size_t{blockIdx.y} * shape.abreast + blockIdx.x % shape.abreast;
    const bool has_tile = tile < work.space.tiles;
    walk(work, body, has_tile, order, operands...,
         operands.template start<1>(work.operands[K], bases, work.pointers, has_tile ? tile : 0)...);
  }

  template <class Work, std::size_t... K, class... States>
  __device__ __forceinline__ static void walk(const Work& work, const Body& body, bool has_tile,
                                              std::index_sequence<K...> /*order*/,
                                              const Operands&... operands, States... states) {
    const loop_space& space = work.space;
    sidus::box<Rank> bounds;
    for (std::size_t d = 0; d != Rank; ++d) {
      bounds.first[d] = space.first[d];
      bounds.last[d] = space.last[d];
    }
    (clip<Operands>(bounds, states), ...);
    const std::ptrdiff_t margin = space.checks_all ? bounds.last[inner] - bounds.first[inner]
                                                   : margin_of<Operands...>(work.operands, inner);
    const std::ptrdiff_t low = bounds.first[inner] + margin, high = bounds.last[inner] - margin;

    const unsigned block = blockIdx.x / space.launch.abreast;
    const std::ptrdiff_t depth = space.launch.depth;
    point<Rank> at = bounds.first;
    const auto visit = [&](std::ptrdiff_t along, std::size_t known) {
      at[inner] = along;
      body(static_cast<const point<Rank>&>(at), Operands::bind(states, at, known, 0)...);
    };
    if constexpr (Rank == 1) {
      const std::ptrdiff_t start = at[0] + block * depth * blockDim.x + threadIdx.x;
      const std::ptrdiff_t end = has_tile ? smaller(start + depth * blockDim.x, bounds.last[0]) : start;
      for (std::ptrdiff_t x = start; x < end; x += blockDim.x)
        x >= low&& x < high ? visit(x, inner) : visit(x, no_dimension);
    } else {
      at[0] += std::ptrdiff_t{block % space.launch.blocks_across} * blockDim.x + threadIdx.x;
      unsigned line = block / space.launch.blocks_across * blockDim.y + threadIdx.y;
      bool is_inside = has_tile && at[0] < bounds.last[0];
      for (std::size_t d = 1; d != inner; ++d) {
        at[d] += line % static_cast<unsigned>(space.tile[d]);
        line /= static_cast<unsigned>(space.tile[d]);
        is_inside = is_inside && at[d] < bounds.last[d];
      }
      const std::ptrdiff_t start = at[inner] + line * depth;
      const auto count_to = [&](std::ptrdiff_t end) {
        return static_cast<int>(-smaller(-smaller(end - start, depth), 0));
      };
      const int count = is_inside ? count_to(bounds.last[inner]) : 0;
      const int first = ::min(count_to(low), count), last = ::max(::min(count_to(high), count), first);
      // Neighbouring threads share the cache's sectors, so they take turns at the steps.
      const auto prefetch = [&](int step) {
        at[inner] = start + step;
        (prefetch_cell<Operands>(states, at, static_cast<unsigned>(step) < static_cast<unsigned>(count)),
         ...);
      };
      const int turn = threadIdx.x % unrolled;
#pragma unroll
      for (int step = 0; step <= ahead; step += unrolled) prefetch(step + turn);
      prefetch(last != count ? count - 1 - turn : count);
      // The fastest loop comes last, when the registers that the others need are free.
      for (int step = first != 0 ? 0 : last; step != count; step = step + 1 == first ? last : step + 1)
        visit(start + step, no_dimension);
      int step = first;
#pragma unroll 1
      for (; (last - step) % unrolled != 0; ++step) visit(start + step, inner);
#pragma unroll 1
      for (; step != last; step += unrolled) {
#pragma unroll
        for (int k = 0; k != unrolled; ++k) visit(start + step + k, inner);
        prefetch(step + ahead + turn);  // The compiler would move no load that follows this out of the loop.
      }
    }
    (store_block_total(operands, states, work.pointers + work.operands[K].first_pointer), ...);
  }

  __device__ static std::ptrdiff_t smaller(std::ptrdiff_t a, std::ptrdiff_t b) { return a < b ? a : b; }

  template <class Operand, class State>
  __device__ __forceinline__ static void prefetch_cell(const State& frame, const point<Rank>& at,
                                                       bool exists) {
    if constexpr (Operand::kind != operand_kind::handle && std::is_const_v<typename Operand::element>) {
      // It must not come from the operand's base, whose promise the compiler would then forget.
      const auto* cell = static_cast<typename Operand::element*>(frame.pointers[frame.tile]);
      tile_offset offset = in_tile(at[0] - frame.origin[0]);
      for (std::size_t d = 1; d != Rank; ++d)
        offset += in_tile(at[d] - frame.origin[d]) * in_tile(frame.stride[d]);
      cell += offset;
      asm volatile("{ .reg .pred p; setp.ne.s32 p, %1, 0; @p prefetch.global.L2 [%0]; }" ::"l"(cell),
                   "r"(int{exists}));
    }
  }

  template <class Operand, class State>
  __device__ __forceinline__ static void clip(sidus::box<Rank>& bounds, const State& frame) {
    if constexpr (Operand::kind == operand_kind::array || Operand::kind == operand_kind::ghosted) {
      for (std::size_t d = 0; d != Rank; ++d) {
        bounds.first[d] = -smaller(-bounds.first[d], -frame.origin[d]);
        bounds.last[d] = smaller(bounds.last[d], frame.origin[d] + frame.extent[d]);
      }
    }
  }
};

/// A loop over a few numbers waits for memory, and needs many threads more than it needs registers.
template <class... Operands>
inline constexpr int blocks_to_fit = (0 + ... + sizeof(typename Operands::element)) <= 32 ? 4 : 2;

template <std::size_t Rank, class Work, class Body, class... Operands>
__global__ void __launch_bounds__(launch_shape::threads, blocks_to_fit<Operands...>)
    for_each_kernel(const __grid_constant__ Work work, const Body body, const Operands... operands,
                    base_of<Operands> __restrict__... bases) {
  device_sweep<Rank, Body, Operands...>::run(work, body, std::index_sequence_for<Operands...>{}, operands...,
                                             bases...);
}

template <std::size_t Rank, class Body, class... Operands>
class cuda_loop final : public cpu_loop<Rank, Body, Operands...> {
 public:
  using cpu_loop<Rank, Body, Operands...>::cpu_loop;

  [[nodiscard]] bool has_cuda() const override { return true; }

  void launch(const loop_work& work, cuda_queue& queue) const override {
    // Long parameters make a launch slower.
    constexpr bool has_arrays =
        (... || (Operands::kind == operand_kind::array || Operands::kind == operand_kind::ghosted));
    constexpr std::size_t few = has_arrays ? 256 : 2 * sizeof...(Operands);
    cudaGetLastError();  // Forgets what an earlier body left behind when it threw.
    if (work.pointer_count <= few) {
      launch_with<few>(work, queue.stream(), std::index_sequence_for<Operands...>{});
    } else if constexpr (has_arrays) {
      launch_with<most_kernel_pointers>(work, queue.stream(), std::index_sequence_for<Operands...>{});
    }
    if (const cudaError_t code = cudaGetLastError(); code != cudaSuccess)
      throw error(std::string("CUDA: ") + cudaGetErrorString(code));
  }

 private:
  template <std::size_t Pointers, std::size_t... K>
  void launch_with(const loop_work& work, cudaStream_t stream, std::index_sequence<K...> /*order*/) const {
    kernel_work<sizeof...(Operands), Pointers> copied{work.space, {work.operands[K]...}, {}};
    std::copy_n(work.pointers, work.pointer_count, copied.pointers);
    const launch_shape& shape = work.space.launch;
    const dim3 grid(shape.blocks_in_tile * shape.abreast, shape.rows_of_tiles);
    const dim3 block(shape.width, launch_shape::threads / shape.width);
    for_each_kernel<Rank, decltype(copied), Body, Operands...><<<grid, block, 0, stream>>>(
        copied, this->body_, std::get<K>(this->operands_)..., base_of<Operands>()...);
    (finish(std::get<K>(this->operands_), work.pointers + work.operands[K].first_pointer, shape.blocks(),
            stream),
     ...);
  }

  template <class Operand>
  static void finish(const Operand& operand, void* const* pointers, std::size_t blocks, cudaStream_t stream) {
    if constexpr (Operand::kind == operand_kind::total) {
      using T = typename Operand::element;
      add_block_totals<<<1, launch_shape::threads, 0, stream>>>(operand, static_cast<T*>(pointers[0]),
                                                                static_cast<const T*>(pointers[1]), blocks);
    }
  }
};

}  // namespace sidus::detail
