#pragma once

#include "net/network.hpp"
#include "transport/bulk_channel.hpp"
#include "transport/device_context.hpp"

namespace sidus::detail {

/// Carries chunks through the network itself, to any peer.
class network_channel final : public bulk_channel, public bulk_routes {
 public:
  /// `takes_devices` says whether the network can be given devices' buffers.
  network_channel(engine& runtime, network& line, bool takes_devices)
      : runtime_(runtime),
        line_(line),
        takes_devices_(takes_devices),
        context_(context_for_mpi(runtime, takes_devices)) {}

  [[nodiscard]] bulk_channel& channel_to(int /*peer*/) override { return *this; }
  [[nodiscard]] bool reaches_devices() const override { return takes_devices_; }
  [[nodiscard]] bool reaches(memory_id device) const override;

  [[nodiscard]] chunk send(int peer, int slot, std::span<const std::byte> bytes, memory_id memory) override;
  [[nodiscard]] chunk receive(int peer, int slot, std::span<std::byte> bytes, memory_id memory) override;
  [[nodiscard]] bool has_ended(chunk started, memory_id memory) override;

  /// Calls a function that uses the network, with the device current whose buffer that was last given.
  template <class Function>
  void in_context(Function function) {
    with_context_of(runtime_, context_, function);
  }

 private:
  template <class Function>
  auto with_buffer_in(memory_id memory, Function function);

  engine& runtime_;
  network& line_;
  const bool takes_devices_;
  memory_id context_;
};

}  // namespace sidus::detail
