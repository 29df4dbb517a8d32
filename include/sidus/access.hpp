#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include <sidus/detail/export.hpp>
#include <sidus/detail/operands.hpp>
#include <sidus/handle.hpp>
#include <sidus/view.hpp>

namespace sidus {
namespace detail {

struct SIDUS_API guard_releaser {
  engine* owner = nullptr;
  void operator()(node* held) const noexcept;
};

using access_guard = std::unique_ptr<node, guard_releaser>;

/// Valid while an access to the handle is held.
SIDUS_API const binding* host_binding(const data* target) noexcept;

}  // namespace detail

/// The task reads the value, and gets a view of const elements. Readers run together.
template <class T, std::size_t Rank>
[[nodiscard]] detail::access<const T, Rank, detail::mode::read, false> read(const handle<T, Rank>& data) {
  return {detail::door::inside(data)};
}

/// The task sets every element without looking at the old value, which is not fetched.
template <class T, std::size_t Rank>
[[nodiscard]] detail::access<T, Rank, detail::mode::write, false> write(const handle<T, Rank>& data) {
  return {detail::door::inside(data)};
}

/// The task updates the value.
template <class T, std::size_t Rank>
[[nodiscard]] detail::access<T, Rank, detail::mode::read_write, false> read_write(
    const handle<T, Rank>& data) {
  return {detail::door::inside(data)};
}

/// The same three for a `compound`, or for a range of handles, of pointers to them or of references to them.
/// The body gets a `view_list` for a range.
template <detail::several Data>
[[nodiscard]] auto read(const Data& data) {
  return detail::make_access<detail::mode::read>(data);
}
template <detail::several Data>
[[nodiscard]] auto write(const Data& data) {
  return detail::make_access<detail::mode::write>(data);
}
template <detail::several Data>
[[nodiscard]] auto read_write(const Data& data) {
  return detail::make_access<detail::mode::read_write>(data);
}

/// The task updates the value. Consecutive such tasks run one at a time, in whatever order they become ready.
template <detail::accessible Data>
[[nodiscard]] auto commute(const Data& data) {
  return detail::make_access<detail::mode::commute>(data);
}

/// The body gets uninitialised memory with these extents, which is its own until the task ends.
template <class T, std::integral... Extents>
[[nodiscard]] detail::scratch_access<T, sizeof...(Extents)> scratch(Extents... extents) {
  static_assert(sizeof...(Extents) <= detail::max_rank, "sidus: an array has at most 8 dimensions");
  return {{detail::element_bytes<T>(), sizeof...(Extents), {static_cast<std::size_t>(extents)...}}};
}

/// The same with the type and the extents of a handle, which is neither ordered nor touched.
template <detail::single Data>
[[nodiscard]] auto scratch(const Data& like) {
  using operand = decltype(sidus_operand(like));
  using element = std::remove_const_t<typename operand::element>;
  if (sidus_operand(like).target == nullptr) throw error("scratch() was given an empty or moved-from handle");
  detail::scratch_access<element, operand::rank> made{{detail::element_bytes<element>(), operand::rank}};
  for (std::size_t d = 0; d != operand::rank; ++d) made.shape.extents[d] = like.extent(d);
  return made;
}

/// A view of a handle's value in host memory. Later tasks that conflict with it wait until it is destroyed.
template <class T, std::size_t Rank>
class [[nodiscard]] host_access : public view<T, Rank> {
 public:
  /// Ends the access early. The view is empty afterwards.
  void release() noexcept {
    static_cast<view<T, Rank>&>(*this) = {};
    held_.reset();
  }

 private:
  friend struct detail::door;
  host_access(detail::access_guard held, const detail::data* target)
      : view<T, Rank>(*detail::host_binding(target)), held_(std::move(held)) {}

  detail::access_guard held_;
};

/// The same for a `compound`: `*access` is what a CPU body would get.
template <class View>
class [[nodiscard]] compound_host_access {
 public:
  const View& operator*() const& { return view_; }
  void operator*() const&& = delete;
  const View* operator->() const { return &view_; }
  /// Ends the access early. The view must not be used afterwards.
  void release() noexcept { held_.reset(); }

 private:
  friend struct detail::door;
  compound_host_access(detail::access_guard held, View whole)
      : held_(std::move(held)), view_(std::move(whole)) {}

  detail::access_guard held_;
  View view_;
};

}  // namespace sidus
