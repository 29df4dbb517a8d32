#pragma once

// Carries chunks through the network itself, to any peer.

#include <memory>

#include "net/network.hpp"
#include "transport/bulk_channel.hpp"
#include "transport/device_context.hpp"

namespace sidus::detail {

class network_route {
 public:
  /// `takes_devices` says whether the network can be given devices' buffers.
  network_route(engine& runtime, network& line, bool takes_devices)
      : runtime_(runtime),
        line_(line),
        takes_devices_(takes_devices),
        context_(context_for_mpi(runtime, takes_devices)) {}

  [[nodiscard]] std::unique_ptr<bulk_channel> open_sender(bulk_address to);
  [[nodiscard]] std::unique_ptr<bulk_channel> open_receiver(bulk_address from);

  /// Whether this is a device whose buffers the network can be given.
  [[nodiscard]] bool reaches(memory_id device) const;

  /// Calls a function that uses the network, with the device current whose buffer that was last given.
  template <class Function>
  void in_context(Function function) {
    with_context_of(runtime_, context_, function);
  }

 private:
  class end;

  engine& runtime_;
  network& line_;
  const bool takes_devices_;
  memory_id context_;
};

}  // namespace sidus::detail
