#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <sidus/detail/export.hpp>
#include <sidus/settings.hpp>

namespace sidus::detail {

inline constexpr int max_devices = 24;
inline constexpr int max_streams = 16;

template <class Value>
using field_of = std::optional<Value> settings::*;

struct setting {
  std::string_view field;
  /// Sidus's variable, then StarPU's names for the same thing. The first that is set counts.
  std::array<const char*, 3> variables;
  std::variant<field_of<int>, field_of<bool>, field_of<double>, field_of<std::size_t>,
               field_of<std::vector<std::size_t>>, field_of<std::string>>
      member;
  int least = 0;
  int most = 1;
  /// If set, the words that a text may be, in any letter case.
  std::span<const std::string_view> words{};
};

/// Every setting there is.
[[nodiscard]] SIDUS_INTERNAL std::span<const setting> setting_table();

/// Fills the empty fields from the environment. Throws `error` for a value that is not accepted.
[[nodiscard]] SIDUS_INTERNAL settings with_environment(settings wanted);

/// A message for each variable of the environment that starts with `SIDUS_` but is no setting.
[[nodiscard]] SIDUS_INTERNAL std::vector<std::string> unknown_variables();

[[nodiscard]] SIDUS_INTERNAL std::string_view trimmed(std::string_view text);
[[nodiscard]] SIDUS_INTERNAL std::optional<int> parse_integer(std::string_view text);
/// Trimmed too.
[[nodiscard]] SIDUS_INTERNAL std::string lower_case(std::string_view text);
[[nodiscard]] SIDUS_INTERNAL std::optional<bool> parse_switch(std::string_view text);
/// Reads `text`, a part of the value `whole`, or throws `error`. StarPU's variables count in MiB, and Sidus's
/// in bytes.
[[nodiscard]] SIDUS_INTERNAL std::size_t parse_size(std::string_view name, std::string_view whole,
                                                    std::string_view text);

}  // namespace sidus::detail
