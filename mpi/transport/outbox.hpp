#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>

#include "net/network.hpp"
#include "transport/records.hpp"

namespace sidus::detail {

/// Writes records into the network's batches. It is the poller's.
class outbox {
 public:
  explicit outbox(network& line) : line_(line) {}

  /// Returns the room for the payload, which is valid until the next record.
  [[nodiscard]] std::span<std::byte> add(int peer, record header, std::span<const hop> hops,
                                         std::string_view name, std::size_t payload_bytes);
  /// Adds a record without hops or a name. Its size is the payload's.
  void add(int peer, record header, std::span<const std::byte> payload = {});
  /// Adds as many records as the entries need.
  template <class Entry>
  void add_list(int peer, record::kind what, std::span<const Entry> entries) {
    while (!entries.empty()) {
      const std::size_t count = std::min(entries.size(), record_limits::list_bytes / sizeof(Entry));
      add(peer, {.what = what}, std::as_bytes(entries.first(count)));
      entries = entries.subspan(count);
    }
  }

  /// The cluster is closing. From now on only the records that some transfer needs should be added, since a
  /// peer may no longer count on others.
  void wind_down() { is_winding_down_ = true; }
  [[nodiscard]] bool is_winding_down() const { return is_winding_down_; }

 private:
  network& line_;
  bool is_winding_down_ = false;
};

}  // namespace sidus::detail
