#pragma once

// The reductions that every driver can fold by itself.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>

namespace sidus::detail {

/// An operator on one type of number.
struct arithmetic {
  enum class function : std::uint8_t { sum, product, minimum, maximum };
  enum class number : std::uint8_t {
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
    float32,
    float64
  };

  function what;
  number type;
};

/// The largest element that a device can fill a buffer with.
inline constexpr std::size_t most_pattern_bytes = 128;

template <class T>
constexpr std::optional<arithmetic::number> number_of() {
  using enum arithmetic::number;
  if (std::is_same_v<T, float>) return float32;
  if (std::is_same_v<T, double>) return float64;
  if (!std::is_integral_v<T> || std::is_same_v<T, bool> || sizeof(T) > sizeof(std::int64_t)) return {};
  const auto smallest = static_cast<int>(std::is_signed_v<T> ? int8 : uint8);
  return static_cast<arithmetic::number>(smallest + std::countr_zero(sizeof(T)));
}

/// Nothing unless `Combine` is one of the standard library's, and `T` a plain number.
template <class T, class Combine>
constexpr std::optional<arithmetic> arithmetic_of() {
  using enum arithmetic::function;
  constexpr std::optional<arithmetic::number> type = number_of<T>();
  if (!type) return {};
  if (std::is_same_v<Combine, std::plus<>> || std::is_same_v<Combine, std::plus<T>>) return {{sum, *type}};
  if (std::is_same_v<Combine, std::multiplies<>> || std::is_same_v<Combine, std::multiplies<T>>)
    return {{product, *type}};
  if (std::is_same_v<Combine, std::decay_t<decltype(std::ranges::min)>>) return {{minimum, *type}};
  if (std::is_same_v<Combine, std::decay_t<decltype(std::ranges::max)>>) return {{maximum, *type}};
  return {};
}

/// Calls `visit` with a zero of that type.
template <class Visit>
void visit_number(arithmetic::number type, Visit visit) {
  using number = arithmetic::number;
  switch (type) {
    case number::int8: return visit(std::int8_t{});
    case number::int16: return visit(std::int16_t{});
    case number::int32: return visit(std::int32_t{});
    case number::int64: return visit(std::int64_t{});
    case number::uint8: return visit(std::uint8_t{});
    case number::uint16: return visit(std::uint16_t{});
    case number::uint32: return visit(std::uint32_t{});
    case number::uint64: return visit(std::uint64_t{});
    case number::float32: return visit(float{});
    case number::float64: return visit(double{});
  }
}

}  // namespace sidus::detail
