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
  for (const use& access : uses) {
    owned_bytes[ownership_of(*access.target).owner] +=
        access.target->shape.packed_bytes() * (access.how == mode::read_write ? 2 : 1);
  }
  const auto most = std::ranges::max_element(owned_bytes, {}, [](const auto& entry) { return entry.second; });
  return most != owned_bytes.end() ? most->first : 0;
}

}  // namespace sidus::detail
