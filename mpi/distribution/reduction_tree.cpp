#include "distribution/reduction_tree.hpp"

namespace sidus::detail {

std::vector<exchange> reduction_steps(int owner, const contributors& parts, int me,
                                      std::optional<int> arity) {
  // Position 0 is the owner's.
  const std::size_t others =
      parts.everyone != 0 ? static_cast<std::size_t>(parts.everyone) - 1 : parts.listed.size();
  const auto rank_at = [&](std::size_t position) {
    if (parts.everyone != 0) return (owner + static_cast<int>(position)) % parts.everyone;
    return position == 0 ? owner : parts.listed[position - 1];
  };
  std::size_t mine = 0;
  if (parts.everyone != 0) {
    mine = static_cast<std::size_t>((me - owner + parts.everyone) % parts.everyone);
  } else if (me != owner) {
    const auto found = std::ranges::lower_bound(parts.listed, me);
    if (found == parts.listed.end() || *found != me) return {};
    mine = static_cast<std::size_t>(found - parts.listed.begin()) + 1;
  }

  std::vector<exchange> steps;
  if (arity) {
    // The positions form a heap.
    const std::size_t width = *arity >= 2 ? static_cast<std::size_t>(*arity) : others + 1;
    for (std::size_t child = mine * width + 1; child <= std::min((mine + 1) * width, others); ++child)
      steps.push_back({rank_at(child), false});
    if (mine != 0) steps.push_back({rank_at((mine - 1) / width), true});
    return steps;
  }
  for (std::size_t step = 1; step <= others; step *= 2) {
    if ((mine & step) != 0) {
      steps.push_back({rank_at(mine - step), true});
      break;
    }
    if (mine + step <= others) steps.push_back({rank_at(mine + step), false});
  }
  return steps;
}

}  // namespace sidus::detail
