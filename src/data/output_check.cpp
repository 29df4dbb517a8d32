#include "data/output_check.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <cstring>

namespace sidus::detail {
namespace {

/// How far from its poison an integer may end, and still count as computed from it.
constexpr std::array<std::uint32_t, 5> poison_distances{0, 1U << 4, 1U << 8, 1U << 12, 1U << 16};
/// A body that writes random bits is suspected with a probability of about 2 to this power.
constexpr double log_of_false_alarm = -22;

/// Elements are poisoned and compared in words of this many bytes.
std::size_t poison_word_bytes(const data& target) {
  const std::size_t element = target.shape.element_bytes();
  return element % 4 == 0 ? 4 : element % 2 == 0 ? 2 : 1;
}

/// A word's poison is the low bytes of this. It keeps its distance from the largest int and the usual NaNs.
std::uint32_t poison_of_word(std::uint64_t index) {
  constexpr std::uint64_t odd = 0x9E3779B97F4A7C15;
  const std::uint64_t mixed = (index + 1) * odd;
  return 0x7FFA0000 + static_cast<std::uint32_t>((mixed ^ mixed >> 32) * odd >> 46);
}

template <class Word>
void fill_with_poison(std::span<std::byte> packed) {
  for (std::size_t index = 0; index != packed.size() / sizeof(Word); ++index) {
    const auto word = static_cast<Word>(poison_of_word(index));
    std::memcpy(&packed[index * sizeof(Word)], &word, sizeof word);
  }
}

/// The largest distance of a word of the element from its poison. Padding alone does not make that small.
template <class Word>
std::uint32_t distance_from_poison(std::span<const std::byte> packed, std::size_t element,
                                   std::size_t words) {
  Word largest = 0;
  for (std::size_t index = element * words; index != (element + 1) * words; ++index) {
    Word found = 0;
    std::memcpy(&found, &packed[index * sizeof(Word)], sizeof found);
    const auto poison = static_cast<Word>(poison_of_word(index));
    largest =
        std::max(largest, std::min(static_cast<Word>(found - poison), static_cast<Word>(poison - found)));
  }
  return largest;
}

/// Whether so many hits are too many for chance. Their probability is at most expected^hits / hits!.
bool is_beyond_chance(std::size_t hits, double expected) {
  double log_of_probability = 0;
  for (std::size_t hit = 1; hit <= hits && log_of_probability > log_of_false_alarm; ++hit)
    log_of_probability += std::log2(expected / static_cast<double>(hit));
  return log_of_probability <= log_of_false_alarm;
}

template <class Word>
void require_no_poison(const data& target, std::span<const std::byte> packed) {
  const std::size_t words = target.shape.element_bytes() / sizeof(Word);
  const std::size_t elements = packed.size() / target.shape.element_bytes();
  std::array<std::size_t, poison_distances.size()> hits{};
  std::array<std::size_t, poison_distances.size()> first{};
  for (std::size_t element = 0; element != elements; ++element) {
    const std::uint32_t distance = distance_from_poison<Word>(packed, element, words);
    for (std::size_t level = 0; level != hits.size(); ++level) {
      if (distance <= poison_distances[level] && hits[level]++ == 0) first[level] = element;
    }
  }
  for (std::size_t level = 0; level != hits.size(); ++level) {
    const double chance = std::ldexp(2.0 * poison_distances[level] + 1, -8 * static_cast<int>(sizeof(Word)));
    // Further words may be padding, which is always near.
    const double expected = static_cast<double>(elements) * (words == 1 ? chance : chance * chance);
    if (!is_beyond_chance(hits[level], expected)) continue;
    throw error(fmt::format(
        "\"{}\", which it declared as write, has elements that it did not set, or computed from their old "
        "value ({} of {}, the first at index {}); write does not provide that value, so declare read_write",
        target.name, hits[level], elements, first[level]));
  }
}

template <class Visit>
void with_poison_word(const data& target, Visit visit) {
  switch (poison_word_bytes(target)) {
    case 4: return visit(std::uint32_t{});
    case 2: return visit(std::uint16_t{});
    default: return visit(std::uint8_t{});
  }
}

}  // namespace

void output_check::store_on_host(data& target, std::span<std::byte> packed) {
  target.shape.unpack(packed, 0, target.host_bytes());
}

void output_check::load_on_host(data& target, std::span<std::byte> packed) {
  target.shape.pack(target.host_bytes(), 0, packed);
}

output_check::output_check(node& task, const copier& store) {
  for (const node_access access : task.accesses()) {
    data& target = data_of(access);
    // Poison would break an object, and only a C layout knows where its value lies.
    if (access.how() != mode::write || !target.is_array || target.interface->manages_devices ||
        target.bytes() == 0)
      continue;
    std::vector<std::byte> packed(target.bytes());
    with_poison_word(target, [&]<class Word>(Word) { fill_with_poison<Word>(packed); });
    store(target, packed);
    outputs_.push_back(&target);
  }
}

void output_check::verify(const copier& load) const {
  for (data* target : outputs_) {
    std::vector<std::byte> packed(target->bytes());
    load(*target, packed);
    with_poison_word(*target, [&]<class Word>(Word) { require_no_poison<Word>(*target, packed); });
  }
}

}  // namespace sidus::detail
