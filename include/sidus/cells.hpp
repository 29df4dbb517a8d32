#pragma once

// What the body of a `for_each` sees: a point of the index space, and the cells of its data.

#include <cassert>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <sidus/detail/loop_work.hpp>
#include <sidus/view.hpp>

/// Marks a lambda or a function as one that runs on CPUs and, if nvcc compiles it, on CUDA devices too.
#define SIDUS_ANYWHERE SIDUS_DETAIL_ANYWHERE

namespace sidus {

/// One coordinate for each dimension.
template <std::size_t Rank>
struct point {
  SIDUS_ANYWHERE constexpr std::ptrdiff_t operator[](std::size_t dimension) const { return at[dimension]; }
  SIDUS_ANYWHERE constexpr std::ptrdiff_t& operator[](std::size_t dimension) { return at[dimension]; }
  friend bool operator==(const point&, const point&) = default;

  std::ptrdiff_t at[Rank != 0 ? Rank : 1];
};

/// The points from `first` up to, but without, `last`: `box<2>{{1, 1}, {n - 1, n - 1}}`.
template <std::size_t Rank>
struct box {
  point<Rank> first;
  point<Rank> last;
};

namespace detail {

/// Where one operand's elements lie while a loop works on one tile. A handle is one tile that starts at 0.
template <std::size_t Rank>
struct tile_frame {
  void* data;
  point<Rank> origin;
  point<Rank> extent;
  point<Rank> stride;
  const table_word* entry;
  void* const* pointers;
  const loop_operand* operand;
  char* base;
  /// Which of the pointers is the tile's own.
  std::size_t tile;
};

/// Says that the current point may be near any side of its tile, and that accesses are checked.
inline constexpr std::size_t no_dimension = max_rank;

/// On a device, an operand's addresses are offsets from a `base` of its own. That is a restricted parameter
/// of the kernel, so the compiler knows that no store to another operand changes them, and may move their
/// loads.
template <class T>
SIDUS_DETAIL_INLINE T* based_on([[maybe_unused]] char* base, T* address) {
#ifdef __CUDA_ARCH__
  return reinterpret_cast<T*>(base + reinterpret_cast<std::uintptr_t>(address));
#else
  return address;
#endif
}

/// A coordinate that counts from a tile's origin, or a distance in a tile. A device is much faster with 32
/// bits, and gets no tile that needs more.
#ifdef __CUDA_ARCH__
using tile_offset = int;
#else
using tile_offset = std::ptrdiff_t;
#endif

SIDUS_DETAIL_INLINE tile_offset in_tile(table_word number) { return static_cast<tile_offset>(number); }

/// The cell of a slot that is at `local` from the tile's origin.
template <class T, std::size_t Rank, std::size_t... D>
SIDUS_DETAIL_INLINE T* cell_in_slot(const tile_frame<Rank>& frame, tile_offset distance,
                                    const point<Rank>& local, bool is_contiguous,
                                    std::index_sequence<D...> /*dimensions*/) {
  const table_word* const slot = frame.entry + first_slot_word(Rank) + distance;
  return static_cast<T*>(based_on(frame.base, frame.pointers[in_tile(slot[source_word])])) +
         slot[offset_word] +
         (0 + ... +
          (in_tile(local[D]) * (D == 0 && is_contiguous ? 1 : in_tile(slot[first_stride_word + D]))));
}

SIDUS_ANYWHERE inline void refuse_access([[maybe_unused]] const loop_operand& operand) {
#ifdef __CUDA_ARCH__
  __assert_fail("the body of a for_each stays within its data and their ghost cells", __FILE__, __LINE__,
                "sidus");
#else
  throw_out_of_reach(operand);
#endif
}

}  // namespace detail

/// The elements of an array or a handle, by their coordinates in the whole of it. It is valid during one call
/// of the body. Of an array, a body may use only the cell at its point, and, if it reads `with_ghosts()`, the
/// cells within the ghosts' width of that. Of a handle, it may use any.
template <class T, std::size_t Rank = 1>
class cells {
 public:
  SIDUS_DETAIL_INLINE T& operator()(const point<Rank>& where) const {
    return *find(where, std::make_index_sequence<Rank>{});
  }
  /// A neighbour: `u(i, -1, 0)`.
  template <std::integral... Offsets>
    requires(sizeof...(Offsets) == Rank && Rank != 0)
  SIDUS_DETAIL_INLINE T& operator()(const point<Rank>& where, Offsets... offsets) const {
    std::size_t d = 0;
    return (*this)(point<Rank>{{(where[d++] + static_cast<std::ptrdiff_t>(offsets))...}});
  }
  template <std::integral... Coordinates>
    requires(sizeof...(Coordinates) == Rank && Rank != 0)
  SIDUS_DETAIL_INLINE T& operator()(Coordinates... coordinates) const {
    return (*this)(point<Rank>{{static_cast<std::ptrdiff_t>(coordinates)...}});
  }
  SIDUS_DETAIL_INLINE T& operator*() const
    requires(Rank == 0)
  {
    return *static_cast<T*>(frame_->data);
  }

  /// That of the whole array or handle.
  [[nodiscard]] SIDUS_DETAIL_INLINE std::ptrdiff_t extent(std::size_t dimension) const {
    return frame_->operand->extents[dimension];
  }

  /// For the loop. Along `inner`, no neighbour of `current` lies outside the tile. Once the body is inlined,
  /// `kind` and `inner` are constants, and so are most offsets, so that nearly all the tests here vanish.
  SIDUS_DETAIL_INLINE cells(const detail::tile_frame<Rank>& frame, const point<Rank>& current,
                            detail::operand_kind kind, std::size_t inner)
      : frame_(&frame), current_(current), kind_(kind), inner_(inner) {}

 private:
  template <std::size_t... D>
  SIDUS_DETAIL_INLINE T* find(const point<Rank>& where, std::index_sequence<D...> dimensions) const {
    if (inner_ == detail::no_dimension && !is_in_reach(where, dimensions))
      detail::refuse_access(*frame_->operand);
    using detail::in_tile;
    T* const own = static_cast<T*>(frame_->data);
    if (kind_ == detail::operand_kind::handle)
      return own + (0 + ... + (where[D] * (D == 0 ? 1 : frame_->stride[D])));
    const point<Rank> local{{(where[D] - frame_->origin[D])...}};
    if (kind_ != detail::operand_kind::ghosted || (true && ... && is_in_tile<D>(where)))
      return own + (0 + ... + (in_tile(local[D]) * (D == 0 ? 1 : in_tile(frame_->stride[D]))));
    const detail::tile_offset distance =
        (0 + ... +
         (is_in_tile<D>(where)
              ? 0
              : in_tile(frame_->entry[in_tile(frame_->operand->layers[D]) + layer<D>(local)])));
    return detail::cell_in_slot<T>(*frame_, distance, local, inner_ == 0, dimensions);
  }

  template <std::size_t D>
  [[nodiscard]] SIDUS_DETAIL_INLINE bool is_in_tile(const point<Rank>& where) const {
    return D == inner_ || where[D] == current_[D];
  }
  /// How many cells before (negative) or after the tile a coordinate lies.
  template <std::size_t D>
  [[nodiscard]] SIDUS_DETAIL_INLINE detail::tile_offset layer(const point<Rank>& local) const {
    const detail::tile_offset at = detail::in_tile(local[D]),
                              beyond = at - detail::in_tile(frame_->extent[D]) + 1;
    return (at < 0 ? at : 0) + (beyond > 0 ? beyond : 0);
  }

  template <std::size_t... D>
  [[nodiscard]] SIDUS_DETAIL_INLINE bool is_in_reach(const point<Rank>& where,
                                                     std::index_sequence<D...> /*dimensions*/) const {
    if (kind_ == detail::operand_kind::handle)
      return (true && ... && (where[D] >= 0 && where[D] < frame_->extent[D]));
    const int moves = (0 + ... + (where[D] != current_[D] ? 1 : 0));
    if (moves == 0 || kind_ != detail::operand_kind::ghosted) return moves == 0;
    const detail::loop_operand& operand = *frame_->operand;
    return (moves == 1 || operand.has_corners) &&
           (true && ... &&
            (where[D] == current_[D] ||
             (where[D] - current_[D] <= operand.widths[D] && current_[D] - where[D] <= operand.widths[D])));
  }

  const detail::tile_frame<Rank>* frame_;
  point<Rank> current_;
  detail::operand_kind kind_;
  std::size_t inner_;
};

}  // namespace sidus
