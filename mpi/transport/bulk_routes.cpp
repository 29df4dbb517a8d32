#include "transport/bulk_routes.hpp"

#include <fmt/core.h>

#include "transport/device_channel.hpp"

namespace sidus::detail {
namespace {

/// A device's outlet holds this many chunks, which is one value's window.
constexpr std::size_t chunks_in_outlet = 4;

}  // namespace

bulk_routes::bulk_routes(engine& runtime, int ranks, const transport_options& options, network& line,
                         outbox& records)
    : runtime_(runtime),
      limits_(options.limits),
      records_(records),
      host_identity_(runtime.configured().same_host_copies.value_or(true) ? host_identity() : 0),
      process_space_(process_space_identity()),
      network_(runtime, line, options.takes_devices),
      host_(runtime, records, network_),
      ports_(runtime.workers().device_count()),
      abilities_(static_cast<std::size_t>(ranks)) {}

device_port& bulk_routes::port_of(memory_id device) {
  std::unique_ptr<device_port>& port = ports_[static_cast<std::size_t>(device) - 1];
  if (!port) {
    port = std::make_unique<device_port>(runtime_.workers().device_at(device).device(),
                                         chunks_in_outlet * limits_.device_chunk_bytes);
  }
  return *port;
}

bool bulk_routes::may_send_from_device(int peer, const data& value) const {
  return host_identity_ != 0 && without_outlet_.size() != ports_.size() && !value.slow_path &&
         !value.interface->manages_devices && value.bytes() > limits_.eager_bytes &&
         (abilities_[static_cast<std::size_t>(peer)] & (has_answered | maps_devices)) != has_answered;
}

bool bulk_routes::has_outlet(memory_id device) {
  if (port_of(device).outlet() == nullptr) without_outlet_.insert(device);
  return !without_outlet_.contains(device);
}

bool bulk_routes::is_fetched_by(int peer, std::size_t bytes, bool is_on_device) const {
  const std::uint8_t able = abilities_[static_cast<std::size_t>(peer)];
  return ((able & reads_host) != 0 && bytes >= limits_.least_host_copy_bytes) ||
         ((able & maps_devices) != 0 && is_on_device);
}

offer_details bulk_routes::describe_offer(memory_id outlet, bool comes_from_host) {
  offer_details details{host_identity_, comes_from_host ? process_space_ : 0};
  if (const shared_buffer* buffer = outlet != memory_id::host ? port_of(outlet).outlet() : nullptr)
    details.device_buffer = buffer->key;
  return details;
}

void bulk_routes::open_sender(flow& granted, const record& grant, memory_id outlet, bool comes_from_host) {
  const auto is_route = [&](bulk_route route) { return grant.number == static_cast<std::uint64_t>(route); };
  const bulk_address to{granted.peer, granted.slot, grant.offer};
  abilities_[static_cast<std::size_t>(to.peer)] =
      static_cast<std::uint8_t>(has_answered | (grant.stamp & (reads_host | maps_devices)));
  if (is_route(bulk_route::network)) {
    granted.line = network_.open_sender(to);
  } else if (is_route(bulk_route::host) && host_identity_ != 0 && comes_from_host) {
    granted.line = host_.open_sender(to);
  } else if (is_route(bulk_route::device) && outlet != memory_id::host) {
    granted.chunk_bytes = limits_.device_chunk_bytes;
    granted.line = open_device_sender(port_of(outlet), records_, to);
  } else {
    throw error(
        fmt::format("it grants offer {} by route {}, which was not offered", grant.offer, grant.number));
  }
  granted.route = static_cast<bulk_route>(grant.number);
}

bool bulk_routes::is_from_this_host(const message& offered) const {
  return host_identity_ != 0 && offered.details.host == host_identity_;
}

bool bulk_routes::can_read(const message& offered) const {
  return is_from_this_host(offered) && process_space_ != 0 &&
         offered.details.process_space == process_space_ && !host_.is_closed_to(offered.peer);
}

bool bulk_routes::may_map(const message& offered) const {
  const auto tried = has_mapped_.find(offered.peer);
  return is_from_this_host(offered) && !ports_.empty() && (tried == has_mapped_.end() || tried->second);
}

bool bulk_routes::may_fetch(const message& offered) const {
  return (can_read(offered) && offered.bytes >= limits_.least_host_copy_bytes) ||
         (may_map(offered) && offered.details.device_buffer.bytes != 0);
}

bool bulk_routes::can_fetch_to(memory_id device, const message& offered) {
  if (!is_from_this_host(offered) || offered.details.device_buffer.bytes == 0) return false;
  device_port& port = port_of(device);
  const bool is_mapped = port.fault().empty() && port.map(offered.details.device_buffer) != nullptr;
  has_mapped_[offered.peer] |= is_mapped;
  return is_mapped;
}

void bulk_routes::open_receiver(message& offered) {
  const bulk_address from{offered.peer, offered.slot, offered.header.offer};
  if (offered.goes_to_device() && offered.is_fetched_by_device) {
    device_port& port = port_of(offered.device);
    offered.route = bulk_route::device;
    offered.chunk_bytes = limits_.device_chunk_bytes;
    offered.line = open_device_receiver(port, *port.map(offered.details.device_buffer), records_, from);
  } else if (!offered.goes_to_device() && can_read(offered) &&
             offered.bytes >= limits_.least_host_copy_bytes) {
    offered.route = bulk_route::host;
    offered.line = host_.open_receiver(from);
  } else {
    offered.line = network_.open_receiver(from);
  }
  records_.add(offered.peer,
               {.what = record::kind::grant,
                .origin = offered.slot,
                .number = static_cast<std::uint64_t>(offered.route),
                .offer = from.offer,
                .stamp = (can_read(offered) ? reads_host : 0U) | (may_map(offered) ? maps_devices : 0U)});
}

}  // namespace sidus::detail
