#include "cuda_kernels.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

namespace sidus::detail {
namespace {

constexpr unsigned block_threads = 256;
/// Enough to fill any device. Threads loop over the rest.
constexpr std::size_t most_blocks = 1 << 16;
/// A kernel's arguments may have 4 KiB.
constexpr std::size_t boxes_per_launch = 32;
constexpr std::size_t words_per_copying_thread = 4;

/// Unlike the launch syntax, this returns the status, and so cannot report an earlier call's.
template <class... Arguments>
cudaError_t launch(cudaStream_t line, std::size_t threads, std::size_t layers, void (*kernel)(Arguments...),
                   std::type_identity_t<Arguments>... arguments) {
  const std::size_t blocks = std::min((threads + block_threads - 1) / block_threads, most_blocks / layers);
  void* addresses[] = {&arguments...};
  return cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(blocks), static_cast<unsigned>(layers)),
                          dim3(block_threads), addresses, 0, line);
}

/// Calls `visit` with the widest word whose size divides `bytes`.
template <class Visit>
cudaError_t with_word_for(std::size_t bytes, Visit visit) {
  if (bytes % sizeof(uint4) == 0) return visit(uint4{});
  if (bytes % sizeof(std::uint64_t) == 0) return visit(std::uint64_t{});
  if (bytes % sizeof(std::uint32_t) == 0) return visit(std::uint32_t{});
  return visit(std::uint8_t{});
}

__device__ std::size_t first_item() { return blockIdx.x * std::size_t{blockDim.x} + threadIdx.x; }
__device__ std::size_t item_stride() { return gridDim.x * std::size_t{blockDim.x}; }

struct box_list {
  box_copy each[boxes_per_launch];
};

/// Each layer of the grid copies one box. Division is far quicker with a narrow `Index`.
template <class Word, class Index>
__global__ void copy_boxes(const __grid_constant__ box_list boxes) {
  const box_copy& box = boxes.each[blockIdx.y];
  const buffer_copy::side to = box.first.to;
  const buffer_copy::side from = box.first.from;
  const auto row_words = static_cast<Index>(box.first.row_bytes / sizeof(Word));
  const auto rows = static_cast<Index>(box.first.rows);
  const std::size_t words = box.planes * rows * row_words;
  for (std::size_t item = first_item(); item < words; item += item_stride()) {
    const Index word = static_cast<Index>(item) % row_words;
    const Index line = static_cast<Index>(item) / row_words;
    const auto row_in = [&](const buffer_copy::side& side, std::size_t plane_pitch) {
      return reinterpret_cast<Word*>(static_cast<char*>(side.buffer) + side.offset +
                                     line % rows * side.pitch + line / rows * plane_pitch);
    };
    row_in(to, box.to_plane_pitch)[word] = row_in(from, box.from_plane_pitch)[word];
  }
}

template <class Word>
struct pattern_of {
  Word words[most_pattern_bytes / sizeof(Word)];
  std::size_t length;
};

template <class Word>
__global__ void fill(Word* buffer, const __grid_constant__ pattern_of<Word> pattern, std::size_t words) {
  for (std::size_t item = first_item(); item < words; item += item_stride())
    buffer[item] = pattern.words[pattern.length == 1 ? 0 : item % pattern.length];
}

template <class T>
__global__ void combine(arithmetic::function what, T* into, const T* from, std::size_t count) {
  for (std::size_t item = first_item(); item < count; item += item_stride()) {
    const T left = into[item];
    const T right = from[item];
    switch (what) {
      case arithmetic::function::sum: into[item] = static_cast<T>(left + right); break;
      case arithmetic::function::product: into[item] = static_cast<T>(left * right); break;
      case arithmetic::function::minimum: into[item] = right < left ? right : left; break;
      case arithmetic::function::maximum: into[item] = left < right ? right : left; break;
    }
  }
}

cudaError_t launch_some_boxes(cudaStream_t line, std::span<const box_copy> boxes) {
  box_list listed;
  std::ranges::copy(boxes, listed.each);
  std::size_t all_sizes = 0;
  std::size_t most_bytes = 0;
  for (const box_copy& box : boxes) {
    for (const buffer_copy::side& side : {box.first.to, box.first.from})
      all_sizes |= reinterpret_cast<std::uintptr_t>(side.buffer) | side.offset | side.pitch;
    all_sizes |= box.first.row_bytes | box.to_plane_pitch | box.from_plane_pitch;
    most_bytes = std::max(most_bytes, box.first.row_bytes * box.first.rows * box.planes);
  }
  return with_word_for(all_sizes, [&]<class Word>(Word) {
    const std::size_t words = most_bytes / sizeof(Word);
    const bool is_narrow = words <= std::numeric_limits<std::uint32_t>::max();
    return launch(line, words / words_per_copying_thread + 1, boxes.size(),
                  is_narrow ? &copy_boxes<Word, std::uint32_t> : &copy_boxes<Word, std::size_t>, listed);
  });
}

}  // namespace

cudaError_t launch_copy_boxes(cudaStream_t line, std::span<const box_copy> boxes) {
  cudaError_t status = cudaSuccess;
  for (std::size_t first = 0; first < boxes.size() && status == cudaSuccess; first += boxes_per_launch)
    status = launch_some_boxes(line, boxes.subspan(first, std::min(boxes_per_launch, boxes.size() - first)));
  return status;
}

cudaError_t launch_fill(cudaStream_t line, void* buffer, std::span<const std::byte> pattern,
                        std::size_t count) {
  return with_word_for(reinterpret_cast<std::uintptr_t>(buffer) | pattern.size(), [&]<class Word>(Word) {
    pattern_of<Word> repeated{{}, pattern.size() / sizeof(Word)};
    std::memcpy(repeated.words, pattern.data(), pattern.size());
    const std::size_t words = count * repeated.length;
    return launch(line, words, 1, &fill<Word>, static_cast<Word*>(buffer), repeated, words);
  });
}

cudaError_t launch_combine(cudaStream_t line, arithmetic how, void* into, void* from, std::size_t count) {
  cudaError_t status = cudaSuccess;
  visit_number(how.type, [&]<class T>(T) {
    status =
        launch(line, count, 1, &combine<T>, how.what, static_cast<T*>(into), static_cast<T*>(from), count);
  });
  return status;
}

}  // namespace sidus::detail
