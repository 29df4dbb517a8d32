#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <type_traits>

#ifdef __CUDACC__
#define SIDUS_DETAIL_ANYWHERE __host__ __device__
#else
#define SIDUS_DETAIL_ANYWHERE
#endif

namespace sidus {
namespace detail {

inline constexpr std::size_t max_rank = 8;

/// Where one copy of a handle's value lies. `address` is a pointer or, under OpenCL, a buffer object.
struct binding {
  void* address = nullptr;
  const std::size_t* extents = nullptr;
  const std::size_t* strides = nullptr;
};

/// Extents and strides, counted in elements. Dimension 0 is contiguous, so matrices are column-major.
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
    return strides_[1];
  }

 protected:
  shape() = default;
  /// Without strides, the elements are packed.
  shape(const std::size_t* extents, const std::size_t* strides) {
    std::size_t packed = 1;
    for (std::size_t d = 0; d != Rank; ++d) {
      extents_[d] = extents[d];
      strides_[d] = strides != nullptr ? strides[d] : packed;
      packed *= extents[d] != 0 ? extents[d] : 1;
    }
  }

  // Plain arrays, because device code may not call std::array's members.
  std::size_t extents_[Rank != 0 ? Rank : 1]{};
  std::size_t strides_[Rank != 0 ? Rank : 1]{};
};

}  // namespace detail

template <class T, std::size_t Rank>
class host_access;

/// What a body sees of a handle: a pointer with extents and strides. It owns nothing, is valid until the
/// task ends, and can be passed by value to a CUDA kernel. Rank 0 is a single value.
template <class T, std::size_t Rank = 1>
class view : public detail::shape<Rank> {
 public:
  view() = default;
  /// Packed elements.
  view(T* data, const std::array<std::size_t, Rank>& extents)
      : detail::shape<Rank>(extents.data(), nullptr), data_(data) {}
  view(T* data, const std::array<std::size_t, Rank>& extents, const std::array<std::size_t, Rank>& strides)
      : detail::shape<Rank>(extents.data(), strides.data()), data_(data) {}
  template <class Mutable>
    requires(std::is_same_v<const Mutable, T> && !std::is_const_v<Mutable>)
  SIDUS_DETAIL_ANYWHERE view(const view<Mutable, Rank>& other)
      : detail::shape<Rank>(other), data_(other.data()) {}
  /// The view would outlive the access. Give the `host_access` a name first.
  template <class Element>
  view(host_access<Element, Rank>&& ending) = delete;
  template <class Element>
  view& operator=(host_access<Element, Rank>&& ending) = delete;
  explicit view(const detail::binding& copy)
      : detail::shape<Rank>(copy.extents, copy.strides), data_(static_cast<T*>(copy.address)) {}

  [[nodiscard]] SIDUS_DETAIL_ANYWHERE T* data() const { return data_; }

  template <std::integral... Index>
    requires(sizeof...(Index) == Rank && Rank != 0)
  SIDUS_DETAIL_ANYWHERE T& operator()(Index... index) const {
    const std::size_t at[] = {static_cast<std::size_t>(index)...};
    std::size_t offset = at[0];
    for (std::size_t d = 1; d != Rank; ++d) offset += at[d] * this->strides_[d];
    return data_[offset];
  }

  SIDUS_DETAIL_ANYWHERE T& operator[](std::size_t index) const
    requires(Rank == 1)
  {
    return data_[index];
  }
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE T* begin() const
    requires(Rank == 1)
  {
    return data_;
  }
  [[nodiscard]] SIDUS_DETAIL_ANYWHERE T* end() const
    requires(Rank == 1)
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

 private:
  T* data_ = nullptr;
};

}  // namespace sidus
