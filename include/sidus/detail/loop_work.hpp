#pragma once

// What one task of a `for_each` tells the loop's compiled body, on a CPU or on a device.
//
// A tile is stored without its ghost cells. A body reads those where they lie: in a neighbouring tile, or in
// the message from another rank. A table says where, and has one entry of words for each tile of the task:
//
//   origin[rank] extent[rank]   The tile's cells.
//   slots                       Each covers a box of cells, and the first covers the tile. The cell that is
//   at
//                               `p` from the tile's origin is at `pointers[source] + offset + p · strides`.
//   layers                      For each dimension, a word for each layer of ghosts before the tile, a 0 for
//                               the tile, and a word for each layer after it. A cell's words add up to the
//                               distance of its slot from the first.

#include <cstddef>
#include <cstdint>

#include <sidus/detail/export.hpp>
#include <sidus/view.hpp>

#define SIDUS_DETAIL_INLINE [[gnu::always_inline]] SIDUS_DETAIL_ANYWHERE inline

namespace sidus::detail {

/// It is not `std::int64_t`, so the compiler knows that writing such elements leaves the table as it is.
using table_word = long long;

SIDUS_DETAIL_ANYWHERE constexpr std::size_t first_slot_word(std::size_t rank) { return 2 * rank; }
inline constexpr std::size_t source_word = 0, offset_word = 1, first_stride_word = 2;

enum class operand_kind : std::uint8_t { handle, array, ghosted, total };

struct loop_operand {
  /// Its pointers start here among the task's. A total has its value, and then one for each CUDA block.
  table_word first_pointer = 0;
  std::size_t rank = 0;
  table_word extents[max_rank] = {};
  /// For a handle.
  table_word strides[max_rank] = {};

  // For an array.
  const table_word* table = nullptr;
  table_word entry_words = 0;
  /// Where in an entry each dimension has the 0 of its layers.
  table_word layers[max_rank] = {};
  table_word widths[max_rank] = {};
  bool has_corners = false;
};

/// How a CUDA kernel's threads cover the tiles. A thread takes `depth` points along the last dimension, and
/// each choice of those and of the middle dimensions is a *line*.
struct launch_shape {
  static constexpr unsigned threads = 256;
  unsigned width = 1;
  unsigned depth = 1;
  unsigned blocks_across = 1;
  unsigned blocks_in_tile = 1;
  /// So many tiles in a row advance together, so that they find each other's sides in the cache.
  unsigned abreast = 1;
  unsigned rows_of_tiles = 1;

  [[nodiscard]] std::size_t blocks() const { return std::size_t{blocks_in_tile} * abreast * rows_of_tiles; }
};

/// The points of a task.
struct loop_space {
  std::size_t rank = 0;
  /// The loop's box. A loop over handles has that as its one tile.
  table_word first[max_rank] = {};
  table_word last[max_rank] = {};
  std::size_t tiles = 1;
  /// The extents of the largest tile.
  table_word tile[max_rank] = {};
  launch_shape launch{};
  /// Whether every access is checked, and not only those at the ends of a row.
  bool checks_all = false;
};

struct loop_work {
  const loop_space& space;
  const loop_operand* operands;
  void* const* pointers;
  std::size_t pointer_count;
};

/// A kernel's parameters, which have 32 KB in all, hold the pointers.
inline constexpr std::size_t most_kernel_pointers = 3328;

[[noreturn]] SIDUS_API void throw_out_of_reach(const loop_operand& operand);

}  // namespace sidus::detail
