#include <fmt/core.h>
#include <starpu.h>

#include <bit>

#include "base/diagnostics.hpp"

namespace {

constexpr int bitmap_words = sizeof(starpu_bitmap::bits) / sizeof(uint64_t);

bool fits_in_bitmap(int member) { return member >= 0 && member < 64 * bitmap_words; }
uint64_t bit_of_member(int member) { return uint64_t{1} << (member % 64); }

}  // namespace

starpu_bitmap* starpu_bitmap_create() { return new starpu_bitmap{}; }
void starpu_bitmap_init(starpu_bitmap* set) { *set = {}; }
void starpu_bitmap_destroy(starpu_bitmap* set) { delete set; }

void starpu_bitmap_set(starpu_bitmap* set, int member) {
  if (!fits_in_bitmap(member)) {
    sidus::detail::fatal(
        fmt::format("a bitmap holds numbers from 0 to {}, not {}", 64 * bitmap_words - 1, member));
  }
  set->bits[member / 64] |= bit_of_member(member);
}

void starpu_bitmap_unset(starpu_bitmap* set, int member) {
  if (fits_in_bitmap(member)) set->bits[member / 64] &= ~bit_of_member(member);
}

void starpu_bitmap_unset_all(starpu_bitmap* set) { *set = {}; }

int starpu_bitmap_get(const starpu_bitmap* set, int member) {
  return fits_in_bitmap(member) && (set->bits[member / 64] & bit_of_member(member)) != 0 ? 1 : 0;
}

int starpu_bitmap_cardinal(const starpu_bitmap* set) {
  int count = 0;
  for (const uint64_t word : set->bits) count += std::popcount(word);
  return count;
}

void starpu_bitmap_unset_and(starpu_bitmap* set, const starpu_bitmap* first, const starpu_bitmap* second) {
  for (int i = 0; i < bitmap_words; ++i) set->bits[i] = first->bits[i] & second->bits[i];
}

void starpu_bitmap_or(starpu_bitmap* set, const starpu_bitmap* other) {
  for (int i = 0; i < bitmap_words; ++i) set->bits[i] |= other->bits[i];
}

int starpu_bitmap_and_get(const starpu_bitmap* first, const starpu_bitmap* second, int member) {
  return starpu_bitmap_get(first, member) & starpu_bitmap_get(second, member);
}

int starpu_bitmap_first(const starpu_bitmap* set) { return starpu_bitmap_next(set, -1); }

int starpu_bitmap_last(const starpu_bitmap* set) {
  for (int i = bitmap_words - 1; i >= 0; --i) {
    if (set->bits[i] != 0) return 64 * i + 63 - std::countl_zero(set->bits[i]);
  }
  return -1;
}

int starpu_bitmap_next(const starpu_bitmap* set, int member) {
  if (member >= 64 * bitmap_words) return -1;
  for (int from = member < 0 ? 0 : member + 1; fits_in_bitmap(from); from += 64 - from % 64) {
    if (const uint64_t rest = set->bits[from / 64] >> (from % 64); rest != 0)
      return from + std::countr_zero(rest);
  }
  return -1;
}

int starpu_bitmap_has_next(const starpu_bitmap* set, int member) {
  return starpu_bitmap_next(set, member) >= 0 ? 1 : 0;
}
