#include "transport/outbox.hpp"

#include <cstring>

namespace sidus::detail {

std::span<std::byte> outbox::add(int peer, record header, std::span<const hop> hops, std::string_view name,
                                 std::size_t payload_bytes) {
  name = name.substr(0, record_limits::name_bytes);
  header.hops = static_cast<std::uint16_t>(hops.size());
  header.name_bytes = static_cast<std::uint16_t>(name.size());
  std::byte* room = line_.append(peer, sizeof header + hops.size_bytes() + name.size() + payload_bytes);
  std::memcpy(room, &header, sizeof header);
  room = std::ranges::copy(std::as_bytes(hops), room + sizeof header).out;
  return {std::ranges::copy(std::as_bytes(std::span(name)), room).out, payload_bytes};
}

void outbox::add(int peer, record header, std::span<const std::byte> payload) {
  header.bytes = payload.size();
  std::ranges::copy(payload, add(peer, header, {}, {}, payload.size()).begin());
}

}  // namespace sidus::detail
