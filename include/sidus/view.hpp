#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <span>
#include <string>
#include <type_traits>

#include <sidus/error.hpp>

#ifdef __CUDACC__
#define SIDUS_DETAIL_ANYWHERE __host__ __device__
#else
#define SIDUS_DETAIL_ANYWHERE
#endif

namespace sidus {

/// The order of a view's elements in which dimension 0 is contiguous, as in Fortran and BLAS.
struct column_major {};
/// The order in which the last dimension is contiguous, as in C and NumPy.
struct row_major {};
/// Any strides, such as those of one row of a column-major matrix.
struct strided {};

/// For `view::subview`: so many indices of one dimension, from `first` on.
struct slice {
  SIDUS_DETAIL_ANYWHERE constexpr slice(std::size_t from, std::size_t length) : first(from), count(length) {}
  std::size_t first;
  std::size_t count;
};
/// For `view::subview`: every index of one dimension.
struct full_extent {};

template <class T, std::size_t Rank = 1, class Order = column_major>
class view;

namespace detail {

inline constexpr std::size_t max_rank = 8;

/// Where one copy of a handle's value lies. `address` is a pointer or, under OpenCL, a buffer object.
struct binding {
  void* address = nullptr;
  const std::size_t* extents = nullptr;
  const std::size_t* strides = nullptr;
};

/// Extents and strides, counted in elements.
template <std::size_t Rank>
class shape {
  static_assert(Rank <= max_rank, "sidus: an array has at most 8 dimensions");

 public:
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE std::size_t extent(std::size_t dimension) const {
    return extents_[dimension];
  }
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE std::size_t stride(std::size_t dimension) const {
    return strides_[dimension];
  }
  /// The number of elements, without padding.
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE std::size_t size() const {
    std::size_t count = 1;
    for (std::size_t d = 0; d != Rank; ++d) count *= extents_[d];
    return count;
  }
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE std::size_t rows() const
    requires(Rank == 2)
  {
    return extents_[0];
  }
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE std::size_t columns() const
    requires(Rank == 2)
  {
    return extents_[1];
  }
  /// The leading dimension, as BLAS wants it. It may differ between the host and a device.
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE std::size_t ld() const
    requires(Rank == 2)
  {
    return strides_[0] * strides_[1];  // One of the two is 1.
  }

 protected:
  shape() = default;
  /// Without strides, the elements are packed.
  SIDUS_DETAIL_ANYWHERE shape(const std::size_t* extents, const std::size_t* strides,
                              bool last_is_fastest = false) {
    std::size_t packed = 1;
    for (std::size_t step = 0; step != Rank; ++step) {
      const std::size_t d = last_is_fastest ? Rank - 1 - step : step;
      extents_[d] = extents[d];
      strides_[d] = strides != nullptr ? strides[d] : packed;
      packed *= extents[d] != 0 ? extents[d] : 1;
    }
  }

  // Plain arrays, because device code may not call std::array's members.
  std::size_t extents_[Rank != 0 ? Rank : 1]{};
  std::size_t strides_[Rank != 0 ? Rank : 1]{};
};

/// The view of `Rank` dimensions in that order. With fewer than two, the contiguous orders are the same.
template <class T, std::size_t Rank, class Order>
using view_in_order = view<
    T, Rank,
    std::conditional_t<Rank == 0 || (Rank == 1 && std::is_same_v<Order, row_major>), column_major, Order>>;

template <class Choice>
concept index_choice =
    std::integral<Choice> || std::same_as<Choice, slice> || std::same_as<Choice, full_extent>;

/// A subview keeps its parent's order unless a single index takes the contiguous dimension away.
template <class Order, class... Choices>
struct subview_order {
  static constexpr bool dropped[] = {std::is_integral_v<Choices>...};
  using type = std::conditional_t<dropped[std::is_same_v<Order, row_major> ? sizeof...(Choices) - 1 : 0],
                                  strided, Order>;
};

[[noreturn]] inline void refuse_subview(std::size_t dimension, slice wanted, std::size_t extent) {
  throw error("a subview asks for " + std::to_string(wanted.count) + " indices from " +
              std::to_string(wanted.first) + " on in dimension " + std::to_string(dimension) +
              ", whose extent is " + std::to_string(extent));
}

}  // namespace detail

template <class T, std::size_t Rank>
class host_access;

/// What a body sees of a handle: a pointer with extents and strides. It owns nothing, is valid until the
/// task ends, and can be passed by value to a CUDA kernel. Rank 0 is a single value. `Order` is
/// `column_major`, `row_major` or `strided`. A contiguous vector converts to a `std::span`.
template <class T, std::size_t Rank, class Order>
class view : public detail::shape<Rank> {
  static constexpr bool is_row_major = std::is_same_v<Order, row_major>;
  static constexpr bool is_strided = std::is_same_v<Order, strided>;
  static_assert(is_row_major || is_strided || std::is_same_v<Order, column_major>,
                "sidus: the order of a view is column_major, row_major or strided");

 public:
  view() = default;
  /// Packed elements.
  view(T* data, const std::array<std::size_t, Rank>& extents)
      : detail::shape<Rank>(extents.data(), nullptr, is_row_major), data_(data) {}
  /// The stride of the dimension that `Order` makes contiguous must be 1.
  view(T* data, const std::array<std::size_t, Rank>& extents, const std::array<std::size_t, Rank>& strides)
      : detail::shape<Rank>(extents.data(), strides.data()), data_(data) {}
  /// Elements may become const, and any order may become `strided`.
  template <class Element, class OtherOrder>
    requires((std::is_same_v<const Element, T> || std::is_same_v<Element, T>) &&
             (std::is_same_v<OtherOrder, Order> || is_strided))
  SIDUS_DETAIL_ANYWHERE view(const view<Element, Rank, OtherOrder>& other)
      : detail::shape<Rank>(other), data_(other.data()) {}
  /// The view would outlive the access. Give the `host_access` a name first.
  template <class Element>
  view(host_access<Element, Rank>&& ending) = delete;
  template <class Element>
  view& operator=(host_access<Element, Rank>&& ending) = delete;
  SIDUS_DETAIL_ANYWHERE explicit view(const detail::binding& copy)
      : detail::shape<Rank>(copy.extents, copy.strides), data_(static_cast<T*>(copy.address)) {}

  [[nodiscard]] SIDUS_DETAIL_ANYWHERE T* data() const { return data_; }

  template <std::integral... Index>
    requires(sizeof...(Index) == Rank && Rank != 0)
  SIDUS_DETAIL_ANYWHERE T& operator()(Index... index) const {
    const std::size_t at[] = {static_cast<std::size_t>(index)...};
    // The contiguous dimension needs no multiplication, which lets loops over it vectorise.
    std::size_t offset = is_strided ? at[0] * this->strides_[0] : at[is_row_major ? Rank - 1 : 0];
    for (std::size_t step = 1; step != Rank; ++step) {
      const std::size_t d = is_row_major ? step - 1 : step;
      offset += at[d] * this->strides_[d];
    }
    return data_[offset];
  }

  SIDUS_DETAIL_ANYWHERE T& operator[](std::size_t index) const
    requires(Rank == 1)
  {
    return data_[is_strided ? index * this->strides_[0] : index];
  }
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE T* begin() const
    requires(Rank == 1 && !is_strided)
  {
    return data_;
  }
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE T* end() const
    requires(Rank == 1 && !is_strided)
  {
    return data_ + this->extents_[0];
  }

  SIDUS_DETAIL_ANYWHERE T& operator*() const
    requires(Rank == 0)
  {
    return *data_;
  }
  SIDUS_DETAIL_ANYWHERE T* operator->() const
    requires(Rank == 0)
  {
    return data_;
  }

  /// Whether the elements follow each other in memory, in the view's order, with no gaps.
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE bool contiguous() const {
    std::size_t packed = 1;
    bool has_gaps = false;
    for (std::size_t step = 0; step != Rank; ++step) {
      const std::size_t d = is_row_major ? Rank - 1 - step : step;
      has_gaps = has_gaps || (this->extents_[d] != 1 && this->strides_[d] != packed);
      packed *= this->extents_[d];
    }
    return !has_gaps || packed == 0;
  }
  /// All the elements, as they lie in memory. Throws `error` unless the view is `contiguous()`.
  [[nodiscard]] std::span<T> span() const {
    if (!contiguous())
      throw error("span() needs contiguous elements, but this view has gaps; take a subview that has none");
    return {data_, this->size()};
  }

  /// A part of the view. Each dimension gets a `slice`, `full_extent()`, or one index, which takes the
  /// dimension away: `a.subview(full_extent(), j)` is column `j`. On the host, throws `error` if the part
  /// reaches outside.
  template <detail::index_choice... Choices>
    requires(sizeof...(Choices) == Rank && Rank != 0)
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE auto subview(Choices... choices) const {
    constexpr std::size_t kept_rank = (std::size_t{!std::is_integral_v<Choices>} + ...);
    std::size_t next = 0;
    const slice wanted[] = {slice_for(choices, next++)...};
    const bool dropped[] = {std::is_integral_v<Choices>...};
    std::size_t extents[Rank] = {};
    std::size_t strides[Rank] = {};
    std::size_t offset = 0;
    bool is_empty = false;
    for (std::size_t d = 0, kept = 0; d != Rank; ++d) {
#ifndef __CUDA_ARCH__
      if (wanted[d].first > this->extents_[d] || wanted[d].count > this->extents_[d] - wanted[d].first)
        detail::refuse_subview(d, wanted[d], this->extents_[d]);
#endif
      offset += wanted[d].first * this->strides_[d];
      is_empty = is_empty || wanted[d].count == 0;
      if (dropped[d]) continue;
      extents[kept] = wanted[d].count;
      strides[kept++] = this->strides_[d];
    }
    return make<kept_rank, typename detail::subview_order<Order, Choices...>::type>(
        is_empty ? data_ : data_ + offset, extents, strides);
  }

  /// The same elements with the dimensions in reverse, so that a column-major view becomes row-major.
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE auto transposed() const {
    std::size_t extents[Rank + 1] = {};
    std::size_t strides[Rank + 1] = {};
    for (std::size_t d = 0; d != Rank; ++d) {
      extents[d] = this->extents_[Rank - 1 - d];
      strides[d] = this->strides_[Rank - 1 - d];
    }
    using opposite = std::conditional_t<is_row_major, column_major, row_major>;
    return make<Rank, std::conditional_t<is_strided, strided, opposite>>(data_, extents, strides);
  }

  /// The leading dimension, as BLAS wants it. It may differ between the host and a device.
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE std::size_t ld() const
    requires(Rank == 2 && !is_strided)
  {
    return this->strides_[is_row_major ? 0 : 1];
  }

 private:
  template <class Choice>
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE slice slice_for(Choice choice, std::size_t dimension) const {
    if constexpr (std::is_same_v<Choice, full_extent>) {
      return {0, this->extents_[dimension]};
    } else if constexpr (std::is_integral_v<Choice>) {
      return {static_cast<std::size_t>(choice), 1};
    } else {
      return choice;
    }
  }

  template <std::size_t NewRank, class NewOrder>
  SIDUS_DETAIL_ANYWHERE static detail::view_in_order<T, NewRank, NewOrder> make(T* first,
                                                                                const std::size_t* extents,
                                                                                const std::size_t* strides) {
    return detail::view_in_order<T, NewRank, NewOrder>(
        detail::binding{const_cast<std::remove_const_t<T>*>(first), extents, strides});
  }

  T* data_ = nullptr;
};

}  // namespace sidus

// A view owns nothing, so a `std::span` or an iterator may outlive it.
/// @cond
template <class T, class Order>
inline constexpr bool std::ranges::enable_borrowed_range<sidus::view<T, 1, Order>> = true;
/// @endcond
