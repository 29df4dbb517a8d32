#include "checksum.hpp"

#include <cstring>

namespace sidus::detail::checkpoint {
namespace {

/// The output function of SplitMix64. It is a bijection, so a change to one word always changes the sum.
std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

template <class Word>
std::uint64_t sum_words(const dataset_shape& shape, const tile_memory& memory, const tile_box& box) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  const std::size_t words_in_element = shape.element_bytes / sizeof(Word);
  const std::size_t words_in_row = box.extents[0] * words_in_element;
  const coordinates strides = packed_strides(shape.extents);
  std::uint64_t total = 0;
  for_each_row(box, [&](const coordinates& at) {
    const std::byte* const row = memory.address_of(at);
    std::uint64_t place = offset_of(at, strides) * words_in_element * golden_ratio;
    std::uint64_t sum = 0;
    for (std::size_t index = 0; index != words_in_row; ++index) {
      Word word = 0;
      std::memcpy(&word, row + index * sizeof word, sizeof word);
      place += golden_ratio;
      sum += mix(word + place);
    }
    total += sum;
  });
  return total;
}

}  // namespace

std::uint64_t checksum_of(const dataset_shape& shape, const tile_memory& memory, const tile_box& box) {
  if (shape.element_bytes % 8 == 0) return sum_words<std::uint64_t>(shape, memory, box);
  if (shape.element_bytes % 4 == 0) return sum_words<std::uint32_t>(shape, memory, box);
  if (shape.element_bytes % 2 == 0) return sum_words<std::uint16_t>(shape, memory, box);
  return sum_words<std::uint8_t>(shape, memory, box);
}

}  // namespace sidus::detail::checkpoint
