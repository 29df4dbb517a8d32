#include "data/input_check.hpp"

#include <fmt/core.h>

#include <string_view>

namespace sidus::detail {

std::size_t input_check::digest_of(std::span<const std::byte> bytes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

std::size_t input_check::digest_on_host(data& target) {
  if (target.object != nullptr) {
    std::vector<std::byte> packed(target.object->size(target.host.address));
    target.object->pack(target.host.address, packed);
    return digest_of(packed);
  }
  const layout& shape = target.shape;
  std::size_t digest = 0;
  for (std::size_t run = 0; run != shape.run_count(); ++run)
    digest = digest * 31 + digest_of({target.host_bytes() + shape.run_offset(run), shape.run_bytes()});
  return digest;
}

input_check::input_check(node& task, digester digest) : digest_(std::move(digest)) {
  for (const node_access access : task.accesses()) {
    // Nothing keeps writers away from a loose access, and only a C layout knows where its value lies.
    if (access.how() == mode::read && !data_of(access).interface->manages_devices)
      before_.emplace_back(&data_of(access), digest_(data_of(access)));
  }
}

void input_check::verify() const {
  for (const auto& [target, digest] : before_) {
    if (digest_(*target) == digest) continue;
    throw error(
        fmt::format("\"{}\", which it declared as read, changed while it ran; this body, another reader or "
                    "the program wrote to it",
                    target->name));
  }
}

}  // namespace sidus::detail
