#pragma once

// Runs the body of a `for_each` over the pieces of a task, row by row. Away from the ends of a row every
// neighbour is at a fixed distance along a row of its own, so the compiler can vectorise the loop.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <sidus/detail/loop_operands.hpp>
#include <sidus/detail/loop_request.hpp>

#if defined(__CUDACC__)
#define SIDUS_DETAIL_INDEPENDENT _Pragma("nv_diag_suppress 1675") _Pragma("GCC ivdep")
#elif defined(__clang__)
#define SIDUS_DETAIL_INDEPENDENT
#else
#define SIDUS_DETAIL_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace sidus::detail {

template <std::size_t Rank, class Body, class... Operands>
class cpu_loop : public loop_code {
 public:
  explicit cpu_loop(const Body& body, const Operands&... operands) : body_(body), operands_(operands...) {}

  void run_on_cpus(const loop_work& work, const piece_runner& pieces) const override {
    run(work, pieces, std::index_sequence_for<Operands...>{});
  }

 protected:
  Body body_;
  std::tuple<Operands...> operands_;

 private:
  /// At -O2, g++ vectorises only a loop whose length it knows.
  static constexpr std::size_t lanes = 8;

  struct no_total {};
  template <class Operand>
  static auto first_total(const Operand& operand) {
    if constexpr (Operand::kind == operand_kind::total) {
      return operand.identity;
    } else {
      return no_total{};
    }
  }
  using totals = std::tuple<decltype(first_total(std::declval<const Operands&>()))...>;

  template <std::size_t... K>
  void run(const loop_work& work, const piece_runner& pieces, std::index_sequence<K...> order) const {
    constexpr bool reduces = (... || (Operands::kind == operand_kind::total));
    // Each piece has its own, and they are added up in order, so the schedule changes no bit.
    std::vector<totals> found(reduces ? pieces.count() : 1, totals(first_total(std::get<K>(operands_))...));
    pieces.run([&](const loop_piece& piece) {
      sweep(work, piece, found[reduces ? piece.number : 0], order,
            std::get<K>(operands_).template start<lanes>(work.operands[K], nullptr, work.pointers,
                                                         piece.tile)...);
    });
    for (const totals& each : found)
      (add(std::get<K>(operands_), work.pointers[work.operands[K].first_pointer], &std::get<K>(each), 1),
       ...);
  }

  template <class Operand, class T>
  static void add(const Operand& operand, void* total, const T* parts, std::size_t count) {
    if constexpr (Operand::kind == operand_kind::total) {
      T& sum = *static_cast<T*>(total);
      for (std::size_t k = 0; k != count; ++k) sum = operand.combined(sum, parts[k]);
    }
  }
  template <class Operand, class Total, class State>
  static void add_lanes(const Operand& operand, Total& total, const State& state) {
    if constexpr (Operand::kind == operand_kind::total) {
      const State parts = state;  // The original may stay in registers.
      add(operand, &total, parts.lane, lanes);
    }
  }

  template <std::size_t... K, class... States>
  [[gnu::flatten]] void sweep(const loop_work& work, const loop_piece& piece, totals& found,
                              std::index_sequence<K...> /*order*/, const States&... given) const {
    // The compiler can tell that no store changes a copy.
    const std::conditional_t<std::is_trivially_copyable_v<Body>, Body, const Body&> body = body_;
    const std::ptrdiff_t first = piece.first[0], last = piece.last[0];
    const std::ptrdiff_t margin =
        work.space.checks_all ? last - first : margin_of<Operands...>(work.operands, 0);
    const std::ptrdiff_t low = std::min(first + margin, last), high = std::max(low, last - margin);
    [&](States... states) {
      for (point<Rank> row = corner_of(piece); row[0] == first; advance(row, piece)) {
        const auto visit = [&](std::ptrdiff_t x, std::size_t inner, std::size_t lane) {
          const point<Rank> at = moved_to(row, x, std::make_index_sequence<Rank>{});
          body(at, Operands::bind(states, at, inner, lane)...);
        };
        // The loops reuse the rows that this call looks up.
        visit(first, no_dimension, 0);
        (prefetch_ghosts<Operands>(states, row, std::make_index_sequence<Rank>{}), ...);
        for (std::ptrdiff_t x = first + 1; (x = x == low ? high : x) != last; ++x) visit(x, no_dimension, 0);
        std::ptrdiff_t x = low;
        for (; high - x >= std::ptrdiff_t{lanes}; x += std::ptrdiff_t{lanes}) {
          SIDUS_DETAIL_INDEPENDENT
          for (std::size_t lane = 0; lane != lanes; ++lane)
            visit(x + static_cast<std::ptrdiff_t>(lane), 0, lane);
          // The compiler would move no look-up that follows this out of the loop.
          (prefetch_ahead<Operands>(states, moved_to(row, x, std::make_index_sequence<Rank>{})), ...);
        }
        for (; x != high; ++x) visit(x, 0, 0);
      }
      (add_lanes(std::get<K>(operands_), std::get<K>(found), states), ...);
    }(given...);
  }

  static point<Rank> corner_of(const loop_piece& piece) {
    point<Rank> corner{};
    for (std::size_t d = 0; d != Rank; ++d) corner[d] = piece.first[d];
    return corner;
  }
  /// Goes to the start of the next row, or off the start if there is none.
  static void advance(point<Rank>& row, const loop_piece& piece) {
    for (std::size_t d = 1; d != Rank; ++d) {
      if (++row[d] != piece.last[d]) return;
      row[d] = piece.first[d];
    }
    ++row[0];
  }
  template <std::size_t... D>
  static point<Rank> moved_to(const point<Rank>& row, std::ptrdiff_t x,
                              std::index_sequence<D...> /*dimensions*/) {
    return {{(D == 0 ? x : row[D])...}};
  }

  // g++ drops a call that does nothing but prefetch, unless it is inlined first.

  /// Hardware looks ahead only to the end of a page. Of a tile with ghosts, the cells that are new to the
  /// cache are the furthest neighbours along the last dimension.
  template <class Operand, class State>
  [[gnu::always_inline]] static void prefetch_ahead(const State& frame, const point<Rank>& at) {
    if constexpr (Operand::kind == operand_kind::array || Operand::kind == operand_kind::ghosted) {
      constexpr std::size_t line_bytes = 64, bytes_ahead = 4096;
      using element = typename Operand::element;
      const auto reach = static_cast<std::size_t>(frame.operand->widths[Rank - 1] * frame.stride[Rank - 1]);
      // The address may lie beyond the tile, which does no harm to a hint.
      const auto first = reinterpret_cast<std::uintptr_t>(&Operand::bind(frame, at, 0, 0)(at)) +
                         reach * sizeof(element) + bytes_ahead;
      for (std::size_t offset = 0; offset < lanes * sizeof(element); offset += line_bytes)
        __builtin_prefetch(reinterpret_cast<const void*>(first + offset), 0,
                           2);  // NOLINT(performance-no-int-to-ptr)
    }
  }

  /// The ghosts at the ends of the rows lie far apart, in other tiles, where no hardware looks for them.
  template <class Operand, class State, std::size_t... D>
  [[gnu::always_inline]] static void prefetch_ghosts(const State& frame, const point<Rank>& row,
                                                     [[maybe_unused]] std::index_sequence<D...> dimensions) {
    if constexpr (Operand::kind == operand_kind::ghosted && Rank > 1) {
      constexpr std::ptrdiff_t rows_ahead = 8;
      point<Rank> local{{(row[D] - frame.origin[D] + (D == 1 ? rows_ahead : 0))...}};
      if constexpr (Rank > 2) {
        const bool wraps = local[1] >= frame.extent[1];
        local[1] -= wraps ? frame.extent[1] : 0;
        local[2] += wraps ? 1 : 0;
      }
      if (frame.operand->widths[0] == 0 || (... || (local[D] >= frame.extent[D]))) return;
      const table_word* const layers = frame.entry + frame.operand->layers[0];
      using element = typename Operand::element;
      local[0] = -1;
      __builtin_prefetch(cell_in_slot<element>(frame, layers[-1], local, false, dimensions), 0, 2);
      local[0] = frame.extent[0];
      __builtin_prefetch(cell_in_slot<element>(frame, layers[1], local, false, dimensions), 0, 2);
    }
  }
};

}  // namespace sidus::detail
