#pragma once

// Lets a CPU body name its own data by the views that it was given, so that it needs no handles to give its
// children. The data may be local or distributed; the children stay on the body's rank.

#include <array>
#include <cstddef>
#include <source_location>
#include <span>
#include <type_traits>

#include <sidus/detail/export.hpp>
#include <sidus/detail/operands.hpp>
#include <sidus/handle.hpp>
#include <sidus/partition.hpp>
#include <sidus/view.hpp>

namespace sidus {
namespace detail {

/// Throws `error` unless this thread is in a CPU body that has such a view.
SIDUS_API data* own_data_at(const binding& seen, std::size_t rank, std::size_t element_bytes,
                            std::source_location where);
SIDUS_API partition_parts partition_own_data(data& whole, std::span<const cut> cuts,
                                             std::source_location where);

template <class T, std::size_t Rank>
data* own_data_of(const view<T, Rank>& own, std::source_location where) {
  std::array<std::size_t, Rank> extents{};
  std::array<std::size_t, Rank> strides{};
  for (std::size_t d = 0; d != Rank; ++d) {
    extents[d] = own.extent(d);
    strides[d] = own.stride(d);
  }
  const binding seen{const_cast<std::remove_const_t<T>*>(own.data()), extents.data(), strides.data()};
  return own_data_at(seen, Rank, sizeof(T), where);
}

}  // namespace detail

/// The three modes, for a child that uses the whole of one of its parent's views.
template <class T, std::size_t Rank>
[[nodiscard]] detail::access<const T, Rank, detail::mode::read, false> read(
    const view<T, Rank>& own, std::source_location where = std::source_location::current()) {
  return {detail::own_data_of(own, where)};
}
template <class T, std::size_t Rank>
[[nodiscard]] detail::access<T, Rank, detail::mode::write, false> write(
    const view<T, Rank>& own, std::source_location where = std::source_location::current()) {
  return {detail::own_data_of(own, where)};
}
template <class T, std::size_t Rank>
[[nodiscard]] detail::access<T, Rank, detail::mode::read_write, false> read_write(
    const view<T, Rank>& own, std::source_location where = std::source_location::current()) {
  return {detail::own_data_of(own, where)};
}

/// Cuts one of the body's views into pieces for its children: `auto halves = partition(x,
/// split::blocks(2));`. Only this body may name the pieces, and it may destroy them while the children are
/// pending.
template <class T, std::size_t Rank>
[[nodiscard]] partitioned<handle<T, Rank>> partition(
    const view<T, Rank>& own, const split& how,
    std::source_location where = std::source_location::current()) {
  static_assert(Rank != 0, "sidus: a single value cannot be partitioned");
  return detail::door::make<partitioned<handle<T, Rank>>>(
      detail::partition_own_data(*detail::own_data_of(own, where), detail::door::parts(how), where));
}

}  // namespace sidus
