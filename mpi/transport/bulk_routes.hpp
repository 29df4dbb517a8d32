#pragma once

// Chooses the route of each large value, and opens its channel.
//
// Ranks need not have met. Each offer says which routes its sender can serve, and each grant which one the
// receiver has chosen. A grant also says which routes its rank could take from that sender at all. The sender
// remembers that, but only as a hint: it need not bring a value home from a device, or send it down a tree,
// for a peer that will fetch it.

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "transport/device_port.hpp"
#include "transport/host_channel.hpp"
#include "transport/network_channel.hpp"

namespace sidus::detail {

class bulk_routes {
 public:
  bulk_routes(engine& runtime, int ranks, const transport_options& options, network& line, outbox& records);

  [[nodiscard]] network_route& through_network() { return network_; }

  // For the sender.

  /// Whether a value could go from a device to one of the peer's, as far as this rank knows.
  [[nodiscard]] bool may_send_from_device(int peer, const data& value) const;
  /// Whether values can leave this device that way.
  [[nodiscard]] bool has_outlet(memory_id device);
  /// Whether the peer is known to copy a value of this size from this rank's memory by itself.
  [[nodiscard]] bool is_fetched_by(int peer, std::size_t bytes, bool is_on_device) const;
  /// `outlet` is the device that the value may leave from, or the host. Unless the value `comes_from_host`
  /// otherwise, the network is given a device's buffer.
  [[nodiscard]] offer_details describe_offer(memory_id outlet, bool comes_from_host);
  /// Sets the flow's route and channel. Throws `error` if the grant names a route that was not offered.
  void open_sender(flow& granted, const record& grant, memory_id outlet, bool comes_from_host);

  // For the receiver.

  /// Whether the value may come by another route than the network, if its receive is ready.
  [[nodiscard]] bool may_fetch(const message& offered) const;
  /// Whether this device can copy the value from the sender's.
  [[nodiscard]] bool can_fetch_to(memory_id device, const message& offered);
  /// For an offer that has its slot and its destination: sets its route and channel, and grants it.
  void open_receiver(message& offered);

 private:
  /// The bits of a grant's stamp.
  static constexpr std::uint8_t reads_host = 1, maps_devices = 2, has_answered = 4;

  [[nodiscard]] device_port& port_of(memory_id device);
  [[nodiscard]] bool is_from_this_host(const message& offered) const;
  [[nodiscard]] bool can_read(const message& offered) const;
  [[nodiscard]] bool may_map(const message& offered) const;

  engine& runtime_;
  const transport_limits limits_;
  outbox& records_;
  /// 0 if only the network is to be used.
  const std::uint64_t host_identity_;
  const std::uint64_t process_space_;
  network_route network_;
  host_route host_;
  /// One for each device, made when it is first needed.
  std::vector<std::unique_ptr<device_port>> ports_;
  /// For each peer, the bits of its last grant.
  std::vector<std::uint8_t> abilities_;
  std::set<memory_id> without_outlet_;
  /// For each peer that it has tried, whether this rank has ever mapped an outlet of its.
  std::map<int, bool> has_mapped_;
};

}  // namespace sidus::detail
