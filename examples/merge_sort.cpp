// Merge sort, as one task on a handle that hands its halves to children.

#include <algorithm>
#include <cstdio>
#include <vector>

#include <sidus/sidus.hpp>

namespace {

constexpr std::size_t leaf_size = 1 << 15;

void merge_sort(sidus::runtime& rt, sidus::view<unsigned> keys) {
  if (keys.size() <= leaf_size) return std::sort(keys.begin(), keys.end());

  const auto halves = sidus::partition(keys, sidus::split::blocks(2));
  const auto sort_half = [&rt](sidus::view<unsigned> half) { merge_sort(rt, half); };
  const auto left = rt.spawn("sort", read_write(halves[0]), sort_half);
  const auto right = rt.spawn("sort", read_write(halves[1]), sort_half);
  left.wait();
  right.wait();
  std::inplace_merge(keys.begin(), keys.begin() + halves.start(1), keys.end());
}

/// Whether they are 0, 1, 2 and so on.
bool are_in_order(sidus::view<const unsigned> keys) {
  for (std::size_t i = 0; i != keys.size(); ++i) {
    if (keys[i] != i) return false;
  }
  return true;
}

}  // namespace

int main() {
  constexpr unsigned count = 1 << 22;
  sidus::runtime rt;
  const auto keys = rt.vector<unsigned>("keys", count);

  // An odd factor shuffles the numbers below a power of two.
  rt.submit("shuffle", write(keys), [&](sidus::view<unsigned> all) {
    sidus::parallel_for(rt, "shuffle", 0U, count, [&](unsigned i) { all[i] = i * 2'654'435'761U % count; });
  });
  rt.submit("sort", read_write(keys), [&](sidus::view<unsigned> all) { merge_sort(rt, all); });
  const bool is_right = rt.spawn("check", read(keys), are_in_order).get();

  std::printf("%u keys %s\n", count, is_right ? "are in order" : "are NOT in order");
  return is_right ? 0 : 1;
}
