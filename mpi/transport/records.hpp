#pragma once

// The records in a batch, and the parser that stands between a peer's bytes and the transport. It is pure: no
// MPI, no threads and no state.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "transport/messages.hpp"

namespace sidus::detail {

namespace record_limits {
inline constexpr std::size_t name_bytes = 64;
/// Half of these fit in a batch beside a value.
inline constexpr std::size_t hops = 2048;
inline constexpr std::size_t failure_bytes = 4096;
inline constexpr std::size_t list_bytes = 3072;
inline constexpr std::uint64_t value_bytes = std::uint64_t{1} << 46;
}  // namespace record_limits

/// The text of a failure, as it travels.
[[nodiscard]] inline std::span<const std::byte> words_of(const failure& why) {
  return std::as_bytes(std::span(std::string_view(why.message).substr(0, record_limits::failure_bytes)));
}

/// The views point into the batch.
struct parsed_record {
  record header;
  std::vector<hop> onward;
  std::string_view name;
  std::span<const std::byte> payload;
};

/// Takes one record off the front of a batch that came from a cluster of so many ranks. Throws `error`, with
/// the reason, if it is cut short or beyond the limits; nothing is allocated before its size is checked.
[[nodiscard]] SIDUS_INTERNAL parsed_record take_record(std::span<const std::byte>& batch, int ranks);

/// Throws `error` if the payload has another size.
template <class Payload>
[[nodiscard]] Payload payload_as(std::span<const std::byte> bytes) {
  if (bytes.size() != sizeof(Payload)) throw error("its payload has the wrong size");
  Payload payload{};
  std::memcpy(&payload, bytes.data(), sizeof payload);
  return payload;
}

/// The payload of a record that carries a list. Throws `error` if its size is not a list's.
template <class Entry>
[[nodiscard]] std::vector<Entry> entries_of(std::span<const std::byte> list) {
  if (list.empty() || list.size() % sizeof(Entry) != 0) throw error("its list ends inside an entry");
  std::vector<Entry> entries(list.size() / sizeof(Entry));
  std::memcpy(entries.data(), list.data(), list.size());
  return entries;
}

}  // namespace sidus::detail
