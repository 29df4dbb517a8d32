#pragma once

// What a loop keeps for each operand while it works on a tile, and what it makes of that for the body.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>
#include <utility>

#include <sidus/cells.hpp>
#include <sidus/detail/loop_work.hpp>

namespace sidus::detail {

template <operand_kind Kind, class T, std::size_t Rank>
struct cell_operand {
  static constexpr operand_kind kind = Kind;
  using argument = cells<T, Rank>;
  using element = T;

  template <std::size_t Lanes>
  SIDUS_DETAIL_INLINE tile_frame<Rank> start(const loop_operand& operand, char* base, void* const* pointers,
                                             std::size_t tile) const {
    return frame_of(operand, base, pointers + operand.first_pointer, tile, std::make_index_sequence<Rank>{});
  }
  template <std::size_t LoopRank>
  SIDUS_DETAIL_INLINE static argument bind(const tile_frame<Rank>& frame, const point<LoopRank>& current,
                                           std::size_t inner, std::size_t /*lane*/) {
    if constexpr (Kind == operand_kind::handle) {
      return {frame, {}, Kind, inner};
    } else {
      return {frame, current, Kind, inner};
    }
  }

 private:
  template <std::size_t... D>
  SIDUS_DETAIL_INLINE static tile_frame<Rank> frame_of(const loop_operand& operand, char* base,
                                                       void* const* pointers, std::size_t tile,
                                                       std::index_sequence<D...> /*dimensions*/) {
    if constexpr (Kind == operand_kind::handle) {
      return {based_on(base, *pointers),
              {},
              {{operand.extents[D]...}},
              {{operand.strides[D]...}},
              nullptr,
              pointers,
              &operand,
              base,
              tile};
    } else {
      // The task's own tiles come first among an array's pointers.
      const table_word* const entry =
          based_on(base, operand.table) + static_cast<table_word>(tile) * operand.entry_words;
      return {based_on(base, pointers[tile]),
              {{entry[D]...}},
              {{entry[Rank + D]...}},
              {{entry[first_slot_word(Rank) + first_stride_word + D]...}},
              entry,
              pointers,
              &operand,
              base,
              tile};
    }
  }
};

/// A subtotal for each lane of a vector, since a compiler may not reorder one sum.
template <class T, std::size_t Lanes>
struct subtotals {
  T lane[Lanes];
};

template <class Function, class Standard>
concept is_object_of = std::is_same_v<Function, std::decay_t<Standard>>;

template <class T, class Combine>
struct total_operand {
  static constexpr operand_kind kind = operand_kind::total;
  using argument = T&;
  using element = T;

  template <std::size_t Lanes>
  SIDUS_DETAIL_INLINE subtotals<T, Lanes> start(const loop_operand& /*operand*/, char* /*base*/,
                                                void* const* /*pointers*/, std::size_t /*tile*/) const {
    return identities(std::make_index_sequence<Lanes>{});
  }
  template <std::size_t Lanes, std::size_t LoopRank>
  SIDUS_DETAIL_INLINE static T& bind(subtotals<T, Lanes>& parts, const point<LoopRank>& /*current*/,
                                     std::size_t /*inner*/, std::size_t lane) {
    return parts.lane[lane];
  }

  /// Device code may not call the standard library's function objects.
  [[nodiscard]] SIDUS_ANYWHERE T combined(const T& a, const T& b) const {
    if constexpr (is_object_of<Combine, std::plus<>> || is_object_of<Combine, std::plus<T>>) {
      return static_cast<T>(a + b);
    } else if constexpr (is_object_of<Combine, std::multiplies<>> ||
                         is_object_of<Combine, std::multiplies<T>>) {
      return static_cast<T>(a * b);
    } else if constexpr (is_object_of<Combine, decltype(std::ranges::min)>) {
      return b < a ? b : a;
    } else if constexpr (is_object_of<Combine, decltype(std::ranges::max)>) {
      return a < b ? b : a;
    } else {
      return combine(a, b);
    }
  }

  T identity;
  Combine combine;

 private:
  template <std::size_t... Lane>
  SIDUS_DETAIL_INLINE subtotals<T, sizeof...(Lane)> identities(std::index_sequence<Lane...> /*lanes*/) const {
    return {{((void)Lane, identity)...}};
  }
};

/// How far from the ends of a line along a dimension the points need the slower, checked accesses.
template <class... Operands>
SIDUS_DETAIL_INLINE std::ptrdiff_t margin_of(const loop_operand* operands, std::size_t dimension) {
  std::ptrdiff_t margin = 1;
  for (std::size_t k = 0; k != sizeof...(Operands); ++k)
    margin = operands[k].widths[dimension] > margin ? operands[k].widths[dimension] : margin;
  return margin;
}

}  // namespace sidus::detail
