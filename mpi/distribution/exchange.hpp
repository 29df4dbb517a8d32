#pragma once

#include <optional>

namespace sidus::detail {

/// This rank's part in a transfer.
struct exchange {
  int peer;
  bool sending;
  bool operator==(const exchange&) const = default;
};

/// The part that rank `me` has in bringing an owner's value to a reader, if any.
[[nodiscard]] constexpr std::optional<exchange> part_in_read(int owner, int reader, int me) {
  if ((me == owner) == (me == reader)) return std::nullopt;
  return me == owner ? exchange{reader, true} : exchange{owner, false};
}

/// The part that rank `me` has in taking a written value back to its owner, if any.
[[nodiscard]] constexpr std::optional<exchange> part_in_write(int owner, int writer, int me) {
  if ((me == owner) == (me == writer)) return std::nullopt;
  return me == owner ? exchange{writer, false} : exchange{owner, true};
}

}  // namespace sidus::detail
