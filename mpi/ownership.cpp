#include "ownership.hpp"

#include <map>

namespace sidus::detail {

int executing_rank(std::span<const use> uses) {
  int writer = -1;
  bool agreed = true;
  for (const use& access : uses) {
    if (!writes(access)) continue;
    const int owner = ownership_of(*access.target).owner;
    agreed = agreed && (writer < 0 || writer == owner);
    writer = owner;
  }
  if (writer >= 0 && agreed) return writer;

  std::map<int, std::size_t> owned_bytes;
  const bool only_reduces =
      std::ranges::none_of(uses, [](const use& access) { return reads(access) || writes(access); });
  for (const use& access : uses) {
    if (access.how == mode::scratch || (access.how == mode::reduce && !only_reduces)) continue;
    owned_bytes[ownership_of(*access.target).owner] +=
        access.target->shape.packed_bytes() * (reads(access) && writes(access) ? 2 : 1);
  }
  const auto most = std::ranges::max_element(owned_bytes, {}, [](const auto& entry) { return entry.second; });
  return most != owned_bytes.end() ? most->first : 0;
}

std::vector<exchange> reduction_steps(int owner, std::span<const int> contributors, int me) {
  const auto found = std::ranges::lower_bound(contributors, me);
  if (me != owner && (found == contributors.end() || *found != me)) return {};
  const std::size_t mine = me == owner ? 0 : static_cast<std::size_t>(found - contributors.begin()) + 1;
  const auto rank_at = [&](std::size_t index) { return index == 0 ? owner : contributors[index - 1]; };
  std::vector<exchange> steps;
  for (std::size_t step = 1; step <= contributors.size(); step *= 2) {
    if ((mine & step) != 0) {
      steps.push_back({rank_at(mine - step), true});
      break;
    }
    if (mine + step <= contributors.size()) steps.push_back({rank_at(mine + step), false});
  }
  return steps;
}

}  // namespace sidus::detail
