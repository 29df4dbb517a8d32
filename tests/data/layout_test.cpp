#include "data/layout.hpp"

#include <gmock/gmock.h>

#include <numeric>
#include <random>
#include <vector>

namespace sidus::detail {
namespace {

using sizes = std::vector<std::size_t>;

/// Where each packed byte lies in the array, by counting through the indices.
sizes byte_offsets(std::size_t element_bytes, const sizes& extents, const sizes& strides) {
  sizes offsets(element_bytes);
  std::iota(offsets.begin(), offsets.end(), std::size_t{0});
  for (std::size_t d = 0; d != extents.size(); ++d) {
    const sizes inner = std::exchange(offsets, {});
    for (std::size_t index = 0; index != extents[d]; ++index) {
      for (const std::size_t offset : inner) offsets.push_back(offset + index * strides[d] * element_bytes);
    }
  }
  return offsets;
}

TEST(Layout, PackingAndPlanesAgreeWithIndexing) {
  std::mt19937 random(7);
  for (int trial = 0; trial != 500; ++trial) {
    sizes extents(random() % 5);
    sizes strides;
    for (std::size_t span = 1; std::size_t & extent : extents) {
      extent = 1 + random() % 4;
      strides.push_back(strides.empty() ? 1 : span + (random() % 2) * (random() % 3));
      span = strides.back() * extent;
    }
    const layout shape(3, extents, strides);
    const sizes offsets = byte_offsets(3, extents, strides);
    ASSERT_EQ(shape.packed_bytes(), offsets.size());
    ASSERT_EQ(shape.spanned_bytes(), offsets.back() + 1);

    sizes from_planes(offsets.size());
    for (std::size_t index = 0; index != shape.plane_count(); ++index) {
      const layout::plane plane = shape.plane_at(index);
      for (std::size_t at = 0; at != plane.rows * plane.row_bytes; ++at) {
        from_planes.at(plane.packed_offset + at) =
            plane.array_offset + at / plane.row_bytes * plane.pitch + at % plane.row_bytes;
      }
    }
    ASSERT_EQ(from_planes, offsets);

    std::vector<std::byte> array(shape.spanned_bytes());
    for (std::byte& each : array) each = static_cast<std::byte>(1 + random() % 255);
    const std::size_t first = random() % offsets.size();
    std::vector<std::byte> part(random() % (offsets.size() - first + 1));
    shape.pack(array.data(), first, part);
    std::vector<std::byte> restored(array.size());
    std::vector<std::byte> expected(array.size());
    shape.unpack(part, first, restored.data());
    for (std::size_t at = 0; at != part.size(); ++at) {
      ASSERT_EQ(part[at], array[offsets[first + at]]);
      expected[offsets[first + at]] = part[at];
    }
    ASSERT_EQ(restored, expected);
  }
}

TEST(Layout, SizesHaveSixtyFourBits) {
  const layout shape(8, sizes{std::size_t{1} << 33, 3}, sizes{1, std::size_t{1} << 34});
  EXPECT_EQ(shape.packed_bytes(), std::size_t{3} << 36);
  EXPECT_EQ(shape.plane_at(0).pitch, std::size_t{1} << 37);
}

TEST(Layout, AnEmptyArrayHasNothingToCopy) {
  const layout shape(8, sizes{4, 0, 3}, {});
  EXPECT_EQ(shape.spanned_bytes(), 0U);
  EXPECT_EQ(shape.plane_count(), 0U);
}

}  // namespace
}  // namespace sidus::detail
