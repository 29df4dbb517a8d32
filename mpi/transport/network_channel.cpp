#include "transport/network_channel.hpp"

namespace sidus::detail {

bool network_channel::reaches(memory_id device) const {
  return takes_devices_ && about_kind(runtime_.values().device_at(device).kind()).has_mpi_buffers;
}

template <class Function>
auto network_channel::with_buffer_in(memory_id memory, Function function) {
  if (memory != memory_id::host) context_ = memory;
  decltype(function()) result{};
  with_context_of(runtime_, memory, [&] { result = function(); });
  return result;
}

bulk_channel::chunk network_channel::send(int peer, int slot, std::span<const std::byte> bytes,
                                          memory_id memory) {
  return with_buffer_in(memory, [&] { return line_.send_chunk(peer, slot, bytes); });
}

bulk_channel::chunk network_channel::receive(int peer, int slot, std::span<std::byte> bytes,
                                             memory_id memory) {
  return with_buffer_in(memory, [&] { return line_.receive_chunk(peer, slot, bytes); });
}

bool network_channel::has_ended(chunk started, memory_id memory) {
  return with_buffer_in(memory, [&] { return line_.has_ended(started); });
}

}  // namespace sidus::detail
