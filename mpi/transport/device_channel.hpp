#pragma once

// Carries chunks between the devices of two ranks on one host, without touching the host.
//
// The sender copies each piece of a chunk into its device's outlet, a buffer that the receiver has mapped,
// and then says where it lies, in a `piece` record. The receiver copies it out and answers `taken`, which
// frees that room. Since no other memory is ever mapped, a device may evict, free and reuse its buffers as it
// likes, and the program's own buffers travel as any other.
//
// If either device fails, the pieces are still counted off, and the channel has a problem.

#include <memory>

#include "transport/bulk_channel.hpp"
#include "transport/device_port.hpp"
#include "transport/outbox.hpp"

namespace sidus::detail {

/// The port has an outlet. A chunk is on its device, or on the host if it has been evicted since the offer.
[[nodiscard]] std::unique_ptr<bulk_channel> open_device_sender(device_port& port, outbox& records,
                                                               bulk_address to);
/// The port has mapped the sender's outlet, and every chunk is on its device.
[[nodiscard]] std::unique_ptr<bulk_channel> open_device_receiver(device_port& port,
                                                                 const shared_buffer& outlet, outbox& records,
                                                                 bulk_address from);

}  // namespace sidus::detail
