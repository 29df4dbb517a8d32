#pragma once

// A dataset's shape, and walks over boxes of its elements. Dimension 0 counts fastest. Coordinates always
// have `max_rank` dimensions here: those past the rank have an extent of 1, so a scalar is no special case.

#include <algorithm>
#include <cstddef>
#include <string>

#include <sidus/detail/array_core.hpp>

namespace sidus::detail::checkpoint {

inline constexpr coordinates all_ones = [] {
  coordinates ones{};
  ones.fill(1);
  return ones;
}();

struct dataset_shape {
  std::string name;
  element_class element = element_class::opaque;
  std::size_t element_bytes = 0;
  std::size_t rank = 0;
  coordinates extents = all_ones;
  /// The extents of a whole tile, which are no larger than the dataset's.
  coordinates tile = all_ones;
};

[[nodiscard]] inline std::size_t volume(const coordinates& extents) {
  std::size_t count = 1;
  for (const std::size_t each : extents) count *= each;
  return count;
}

[[nodiscard]] inline coordinates packed_strides(const coordinates& extents) {
  coordinates strides = all_ones;
  for (std::size_t d = 1; d != max_rank; ++d) strides[d] = strides[d - 1] * extents[d - 1];
  return strides;
}

[[nodiscard]] inline std::size_t offset_of(const coordinates& at, const coordinates& strides) {
  std::size_t offset = 0;
  for (std::size_t d = 0; d != max_rank; ++d) offset += at[d] * strides[d];
  return offset;
}

/// Calls `visit` with the first index of each block of a box, in the order of memory.
template <class Visit>
void for_each_block(const tile_box& box, const coordinates& block, Visit visit) {
  if (volume(box.extents) == 0) return;
  coordinates at = box.first;
  for (std::size_t d = 0; d != max_rank;) {
    visit(at);
    for (d = 0; d != max_rank && (at[d] += block[d]) >= box.first[d] + box.extents[d]; ++d)
      at[d] = box.first[d];
  }
}

/// The same for each row, which is all of the box along dimension 0.
template <class Visit>
void for_each_row(const tile_box& box, Visit visit) {
  coordinates row = all_ones;
  row[0] = box.extents[0];
  for_each_block(box, row, visit);
}

/// Cuts a box into slabs that fit a core's cache, and calls `visit` with each, in the order of memory.
template <class Visit>
void for_each_slab(const tile_box& box, std::size_t element_bytes, Visit visit) {
  constexpr std::size_t slab_bytes = std::size_t{1} << 19;
  coordinates slab{};
  std::size_t room = slab_bytes / element_bytes;
  for (std::size_t d = 0; d != max_rank; ++d) {
    slab[d] = std::max<std::size_t>(std::min(room, box.extents[d]), 1);
    room /= slab[d];
  }
  for_each_block(box, slab, [&](const coordinates& first) {
    tile_box part{first, slab};
    for (std::size_t d = 0; d != max_rank; ++d)
      part.extents[d] = std::min(slab[d], box.first[d] + box.extents[d] - first[d]);
    visit(part);
  });
}

/// A box of a dataset in host memory.
struct tile_memory {
  /// Where the element with this index in the dataset lies.
  [[nodiscard]] std::byte* address_of(const coordinates& at) const {
    std::size_t offset = 0;
    for (std::size_t d = 0; d != max_rank; ++d) offset += (at[d] - box.first[d]) * strides[d];
    return address + offset * element_bytes;
  }

  tile_box box;
  std::size_t element_bytes;
  std::byte* address;
  coordinates strides;
};

}  // namespace sidus::detail::checkpoint
