#pragma once

// Amounts as people read them, to about three digits.

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace sidus::detail {

[[nodiscard]] inline std::string with_unit(double amount, std::string_view unit) {
  return fmt::format("{:.{}f} {}", amount, amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2, unit);
}

[[nodiscard]] inline std::string readable_time(double nanoseconds) {
  if (nanoseconds < 999.5) return fmt::format("{:.0f} ns", nanoseconds);
  if (nanoseconds < 999.5e3) return with_unit(nanoseconds / 1e3, "us");
  return nanoseconds < 999.5e6 ? with_unit(nanoseconds / 1e6, "ms") : with_unit(nanoseconds / 1e9, "s");
}

[[nodiscard]] inline std::string readable_size(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    amount /= 1024;
    if (amount < 1024) return with_unit(amount, unit);
  }
  return with_unit(amount / 1024, "TiB");
}

/// "1 task", "2 tasks".
[[nodiscard]] inline std::string count_of(std::uint64_t count, std::string_view thing) {
  return fmt::format("{} {}{}", count, thing, count == 1 ? "" : "s");
}

}  // namespace sidus::detail
