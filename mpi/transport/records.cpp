#include "transport/records.hpp"

#include <fmt/core.h>

#include <cstring>
#include <utility>

namespace sidus::detail {
namespace {

template <class Number>
void require_within(std::string_view what, Number value, std::uint64_t least, std::uint64_t most) {
  if (std::cmp_less(value, least) || std::cmp_greater(value, most)) [[unlikely]]
    throw error(fmt::format("its {} is {}, but must be from {} to {}", what, value, least, most));
}

std::span<const std::byte> take_part(std::span<const std::byte>& batch, std::string_view what,
                                     std::uint64_t bytes) {
  if (bytes > batch.size()) [[unlikely]]
    throw error(fmt::format("its {} needs {} bytes, but only {} are left", what, bytes, batch.size()));
  return std::exchange(batch, batch.subspan(bytes)).first(bytes);
}

record checked_header(std::span<const std::byte> bytes, std::uint64_t last_rank) {
  // A bool with any other byte may not even be read.
  for (std::size_t flag = offsetof(record, ends_run); flag != offsetof(record, name_bytes); ++flag)
    require_within("flag", std::to_integer<int>(bytes[flag]), 0, 1);
  record header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  using enum record::kind;
  require_within("kind", static_cast<int>(header.what), 0, static_cast<std::uint64_t>(record::last_kind));
  require_within("name's length", header.name_bytes, 0, record_limits::name_bytes);
  require_within("number of hops", header.hops, 0, record_limits::hops);
  if (header.what == grant || header.what == verdict || header.what == location || header.what == piece) {
    require_within("slot", header.origin, 1, network::most_slots);
  } else {
    require_within("origin", header.origin, 0, last_rank);
  }
  const bool has_text =
      header.what == failure || header.what == cancelled || header.what == verdict || header.what == piece;
  require_within("size", header.bytes, 0,
                 has_text ? record_limits::failure_bytes : record_limits::value_bytes);
  return header;
}

}  // namespace

parsed_record take_record(std::span<const std::byte>& batch, int ranks) {
  const auto last_rank = static_cast<std::uint64_t>(ranks - 1);
  const record header = checked_header(take_part(batch, "header", sizeof(record)), last_rank);
  const std::span<const std::byte> route = take_part(batch, "route", header.hops * sizeof(hop));
  const std::span<const std::byte> name = take_part(batch, "name", header.name_bytes);
  const std::span<const std::byte> payload =
      take_part(batch, "payload", header.what != record::kind::offer ? header.bytes : sizeof(offer_details));
  std::vector<hop> onward(header.hops);
  if (!route.empty()) std::memcpy(onward.data(), route.data(), route.size());
  for (const hop& each : onward) require_within("next rank", each.rank, 0, last_rank);
  return {header, std::move(onward), {reinterpret_cast<const char*>(name.data()), name.size()}, payload};
}

}  // namespace sidus::detail
