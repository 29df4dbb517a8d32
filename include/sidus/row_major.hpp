#pragma once

// Arrays in the order of C and NumPy. The engine knows only arrays whose first dimension is contiguous, so a
// row-major array is such a handle with its dimensions in reverse, and bodies get the transpose of its view.

#include <array>
#include <cstddef>
#include <source_location>
#include <utility>
#include <vector>

#include <sidus/compound.hpp>
#include <sidus/partition.hpp>
#include <sidus/runtime.hpp>
#include <sidus/view.hpp>

namespace sidus {
namespace detail {

struct transposing_layout {
  template <class T, std::size_t Rank>
  auto operator()(const view<T, Rank>& stored) const {
    return stored.transposed();
  }
  /// The view of a buffer that is not a pointer, such as OpenCL's, has strides that say its order.
  template <template <class, std::size_t> class BufferView, class T, std::size_t Rank>
    requires requires(const BufferView<T, Rank>& stored) { stored.buffer(); }
  BufferView<T, Rank> operator()(const BufferView<T, Rank>& stored) const {
    std::array<std::size_t, Rank> extents{};
    std::array<std::size_t, Rank> strides{};
    for (std::size_t d = 0; d != Rank; ++d) {
      extents[d] = stored.extent(Rank - 1 - d);
      strides[d] = stored.stride(Rank - 1 - d);
    }
    return BufferView<T, Rank>(binding{stored.buffer(), extents.data(), strides.data()});
  }
};

/// Names a handle without owning it.
template <class Operand>
struct unowned {
  friend Operand sidus_operand(const unowned& data) { return data.operand; }
  Operand operand;
};

}  // namespace detail

/// An array whose bodies get a `view<T, Rank, row_major>`. It is a compound whose one part is the transpose.
template <class T, std::size_t Rank = 2>
using row_major_array = compound<detail::transposing_layout, handle<T, Rank>>;

/// Over the caller's memory, under the rules of `runtime::array`.
template <class T, std::size_t Rank>
[[nodiscard]] row_major_array<T, Rank> make_row_major(runtime& rt, const label& name,
                                                      const view<T, Rank, row_major>& elements,
                                                      worker home = {}) {
  return row_major_array<T, Rank>({}, rt.array(name, elements.transposed(), home));
}
/// Without a value, until something writes it.
template <class T, std::size_t Rank = 2>
[[nodiscard]] row_major_array<T, Rank> make_row_major(runtime& rt, const label& name,
                                                      const std::array<std::size_t, Rank>& extents) {
  std::array<std::size_t, Rank> reversed{};
  for (std::size_t d = 0; d != Rank; ++d) reversed[d] = extents[Rank - 1 - d];
  return row_major_array<T, Rank>({}, rt.array<T, Rank>(name, reversed));
}

/// Any handle, local or distributed, as the row-major array that is its transpose: `read(transposed(h))`. It
/// owns nothing.
template <detail::single Data>
[[nodiscard]] auto transposed(const Data& data) {
  return compound{detail::transposing_layout{},
                  detail::unowned<decltype(sidus_operand(data))>{sidus_operand(data)}};
}

/// A partition of a row-major array into row-major children, with the last dimension counting fastest. It
/// follows the rules of `partitioned`, and its children are valid while it lives.
template <class Child>
class row_major_partition {
 public:
  /// `home` is the array's runtime or cluster: `row_major_partition bands(rt, a, split::rows(4));`
  template <class Home, class Whole>
  row_major_partition(Home& home, const compound<detail::transposing_layout, Whole>& parent, split how,
                      std::source_location where = std::source_location::current()) {
    for (detail::cut& each : detail::door::parts(how)) each.dimension = reversed(each.dimension);
    stored_ = home.partition(parent.template part<0>(), how, where);
  }

  [[nodiscard]] std::size_t size() const noexcept { return stored_.size(); }
  [[nodiscard]] std::size_t pieces(std::size_t dimension) const noexcept {
    return stored_.pieces(reversed(dimension));
  }
  /// Where in the parent a piece along that dimension begins.
  [[nodiscard]] std::size_t start(std::size_t piece, std::size_t dimension = 0,
                                  std::source_location where = std::source_location::current()) const {
    return stored_.start(piece, reversed(dimension), where);
  }
  auto operator[](std::size_t index) const { return sidus::transposed(stored_[index]); }
  auto operator()(std::size_t row, std::size_t column,
                  std::source_location where = std::source_location::current()) const {
    static_assert(rank == 2, "sidus: only the children of a matrix have a row and a column");
    return sidus::transposed(stored_(column, row, where));
  }

 private:
  static constexpr std::size_t rank = decltype(sidus_operand(std::declval<const Child&>()))::rank;
  /// A dimension that does not exist keeps its number, for the error that refuses it.
  static std::size_t reversed(std::size_t dimension) {
    return dimension < rank ? rank - 1 - dimension : dimension;
  }

  partitioned<Child> stored_;
};

template <class Home, class Whole>
row_major_partition(Home&, const compound<detail::transposing_layout, Whole>&, split)
    -> row_major_partition<Whole>;

}  // namespace sidus
