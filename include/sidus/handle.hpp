#pragma once

#include <cstddef>
#include <memory>
#include <source_location>
#include <string_view>
#include <utility>

#include <sidus/detail/export.hpp>
#include <sidus/view.hpp>

namespace sidus {
namespace detail {

class data;

struct SIDUS_API data_releaser {
  void operator()(data* target) const noexcept;
};
using data_pointer = std::unique_ptr<data, data_releaser>;

SIDUS_API std::string_view name_of(const data* target) noexcept;
SIDUS_API std::size_t extent_of(const data* target, std::size_t dimension) noexcept;
SIDUS_API void wait_for(data* target, bool writes_back, std::source_location where);

/// One handle, local or distributed, as the modes see it.
template <class T, std::size_t Rank, bool Distributed>
struct operand {
  using element = T;
  static constexpr std::size_t rank = Rank;
  static constexpr bool distributed = Distributed;
  data* target;
};

/// Lets the library, and nothing else, reach inside the public classes.
struct door {
  /// The untyped calls of the public classes, for a binding to another language, which defines this.
  struct erased;

  template <class Object, class... Arguments>
  static Object make(Arguments&&... arguments) {
    return Object(std::forward<Arguments>(arguments)...);
  }
  template <class Object>
  static auto* inside(const Object& object) {
    return object.state_.get();
  }
  template <class Object>
  static auto identity(const Object& object) {
    return std::pair(object.node_, object.generation_);
  }
  template <class Object>
  static auto runtime_of(const Object& object) {
    return object.runtime_;
  }
  template <class Object>
  static auto& origin(Object& object) {
    return object.origin_;
  }
  template <class Object>
  static auto& parts(Object& object) {
    return object.parts_;
  }
  template <class Object>
  static data* target(const Object& object) {
    return object.target_;
  }
  template <class Object>
  static auto& state(Object& object) {
    return object.state_;
  }
};

}  // namespace detail

/// Makes a wait leave values where they are, for a loop that does not look at borrowed memory between its
/// rounds: `rt.wait(sidus::no_write_back)`. A later plain wait brings the memory up to date.
inline constexpr struct no_write_back_t {
  explicit no_write_back_t() = default;
} no_write_back{};

/// Data that tasks name: a value (rank 0), a vector, a matrix or an array. A `runtime` creates it.
///
/// A handle over the caller's memory borrows that memory, which no other handle may share unless both have
/// const elements. After a wait for the handle or for everything, the program may read the value there. To
/// change it, use `runtime::acquire`, since devices keep their copies.
///
/// Destroying such a handle waits for its tasks, though not for their callbacks, and puts the final value in
/// the memory. A body, a callback or a capture cannot wait, so it aborts if it destroys one that is in use or
/// on a device. Destroying a handle whose memory Sidus allocated never waits, and nor does
/// `runtime::release`.
template <class T, std::size_t Rank = 1>
class handle {
 public:
  /// An empty handle. Assigning one to a handle destroys the latter's data.
  handle() = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  [[nodiscard]] std::string_view name() const noexcept { return detail::name_of(state_.get()); }
  [[nodiscard]] std::size_t extent(std::size_t dimension) const noexcept {
    return detail::extent_of(state_.get(), dimension);
  }

  /// Waits for the tasks and transfers submitted so far on this handle, and puts the value in the memory that
  /// it borrows, if any. Throws `task_error` if they left it with a failed value.
  void wait(std::source_location where = std::source_location::current()) const {
    detail::wait_for(state_.get(), true, where);
  }
  /// The same, but it moves no data unless a reduction has yet to be folded, or a partition to change its
  /// view.
  void wait(no_write_back_t /*tag*/, std::source_location where = std::source_location::current()) const {
    detail::wait_for(state_.get(), false, where);
  }

 private:
  friend struct detail::door;
  friend detail::operand<T, Rank, false> sidus_operand(const handle& data) { return {data.state_.get()}; }
  explicit handle(detail::data_pointer state) : state_(std::move(state)) {}

  detail::data_pointer state_;
};

}  // namespace sidus
