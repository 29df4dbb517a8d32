#pragma once

// What the store holds, and its text. docs/models.md defines the format.

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

/// For task names and for products.
inline constexpr std::size_t longest_name = 255;
/// The last of a task's sizes stands for all its further handles.
inline constexpr std::size_t most_sizes = 8;
/// For any time or energy.
inline constexpr double largest_figure = 1e18;

/// When a figure was measured: microseconds since 1970.
using stamp = std::uint64_t;

struct records {
  struct time {
    stamp updated = 0;
    /// 0 if it was never timed.
    double ns = 0;
    double credit_ns = 0;
    auto operator<=>(const time&) const = default;
  };
  struct energy {
    stamp updated = 0;
    double joules = 0;
    auto operator<=>(const energy&) const = default;
  };
  struct link {
    stamp updated = 0;
    double latency_ns = 0;
    double bytes_per_ns = 0;
    auto operator<=>(const link&) const = default;
  };

  /// By task, product and sizes.
  std::map<std::tuple<std::string, std::string, std::vector<std::uint64_t>>, time> times;
  /// By task, product and bytes.
  std::map<std::tuple<std::string, std::string, std::uint64_t>, energy> energies;
  /// By the products at the source and at the destination.
  std::map<std::tuple<std::string, std::string>, link> links;

  [[nodiscard]] bool empty() const { return times.empty() && energies.empty() && links.empty(); }
  bool operator==(const records&) const = default;
};

enum class reading : std::uint8_t { good, damaged, too_complex, newer };

/// `found` is whole only if the text is `good`.
[[nodiscard]] SIDUS_INTERNAL reading parse_records(std::string_view text, records& found);
[[nodiscard]] std::string print_records(const records& all);

}  // namespace sidus::detail
