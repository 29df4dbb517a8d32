#include "distribution/owner_map.hpp"

#include <algorithm>

namespace sidus::detail {
namespace {

__extension__ using wide = unsigned __int128;

}  // namespace

std::size_t axis_distribution::rank_of(std::size_t tile) const {
  return in_blocks ? static_cast<std::size_t>(wide{tile} * ranks / tiles) : tile % ranks;
}

bool axis_distribution::is_near(std::size_t rank, std::size_t tile, std::size_t reach, bool periodic) const {
  reach = std::min(reach, tiles);
  for (std::size_t other = tiles + tile - reach; other <= tiles + tile + reach; ++other) {
    if ((periodic || other / tiles == 1) && rank_of(other % tiles) == rank) return true;
  }
  return false;
}

std::vector<std::size_t> axis_distribution::near(std::size_t rank, std::size_t reach, bool periodic) const {
  const auto first_of = [&](std::size_t which) {
    return static_cast<std::size_t>((wide{which} * tiles + ranks - 1) / ranks);
  };
  const std::size_t end = in_blocks ? first_of(rank + 1) : tiles;
  reach = std::min(reach, tiles);
  // Counted from `tiles`, so that nothing is negative.
  std::vector<std::size_t> found;
  for (std::size_t own = in_blocks ? first_of(rank) : rank, next = 0; own < end;
       own += in_blocks ? 1 : ranks) {
    for (next = std::max(next, tiles + own - reach); next <= tiles + own + reach; ++next) {
      if (periodic || next / tiles == 1) found.push_back(next % tiles);
    }
  }
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

void rank_choice_by_bytes::add(int owner, std::size_t bytes) {
  auto place = std::ranges::lower_bound(shares_, owner, {}, &std::pair<int, std::size_t>::first);
  if (place == shares_.end() || place->first != owner) place = shares_.emplace(place, owner, 0);
  place->second += bytes;
}

int rank_choice_by_bytes::best() const {
  const auto most = std::ranges::max_element(shares_, {}, &std::pair<int, std::size_t>::second);
  return most != shares_.end() ? most->first : 0;
}

}  // namespace sidus::detail
