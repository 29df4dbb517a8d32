#pragma once

#include <memory>
#include <type_traits>

#include <sidus/detail/submission.hpp>
#include <sidus/handle.hpp>
#include <sidus/view.hpp>

namespace sidus {
namespace detail {

/// A handle and what a task does to it. `T` is the element type that the body sees.
template <class T, std::size_t Rank, mode How, bool Distributed>
struct access {
  static_assert(How == mode::read || !std::is_const_v<T>, "sidus: a handle of const elements is read-only");
  static constexpr part role = part::access;
  static constexpr bool distributed = Distributed;
  static constexpr mode how = How;
  static constexpr std::size_t rank = Rank;
  using element = T;

  data* target;
};

struct guard_releaser {
  engine* owner = nullptr;
  void operator()(node* held) const noexcept;
};

struct acquired {
  std::unique_ptr<node, guard_releaser> held;
  binding copy;
};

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
  explicit host_access(detail::acquired access) : view<T, Rank>(access.copy), held_(std::move(access.held)) {}

  std::unique_ptr<detail::node, detail::guard_releaser> held_;
};

}  // namespace sidus
