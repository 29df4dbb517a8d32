#pragma once

// Lets C++ code and code written for StarPU's C API share one runtime and its handles. It is in
// libstarpu-1.4.

#include <cstddef>
#include <source_location>

#include <sidus/detail/export.hpp>
#include <sidus/runtime.hpp>

struct _starpu_data_state;  // NOLINT(bugprone-reserved-identifier): what a starpu_data_handle_t points to.

namespace sidus::starpu {

/// The runtime that starpu_init started, until starpu_shutdown. Throws `error` if there is none.
[[nodiscard]] SIDUS_API runtime& current_runtime();

/// Starts the C API on a runtime of the program's own, which must outlive this. Meanwhile, starpu_init and
/// starpu_shutdown only nest.
class SIDUS_API scope {
 public:
  explicit scope(runtime& lent);
  ~scope();
  scope(const scope&) = delete;
  scope& operator=(const scope&) = delete;
};

namespace detail {
SIDUS_API sidus::detail::data* engine_handle(_starpu_data_state* from, std::size_t element_bytes,
                                             std::size_t rank, std::source_location where);
SIDUS_API _starpu_data_state* c_handle(sidus::detail::data* from, std::source_location where);
}  // namespace detail

/// Names a C handle in C++ tasks, as in `read(x)`, while it is registered. Throws `error` unless it is a
/// variable, vector, matrix or other dense array of this rank, whose elements have the size of `T`.
template <class T, std::size_t Rank = 1>
class handle_ref {
 public:
  explicit handle_ref(_starpu_data_state* from, std::source_location where = std::source_location::current())
      : target_(detail::engine_handle(from, sidus::detail::element_bytes<T>(), Rank, where)) {}

  [[nodiscard]] std::size_t extent(std::size_t dimension) const noexcept {
    return sidus::detail::extent_of(target_, dimension);
  }

 private:
  friend sidus::detail::operand<T, Rank, false> sidus_operand(const handle_ref& data) {
    return {data.target_};
  }

  sidus::detail::data* target_;
};

/// The C name of a C++ handle: a variable, a vector, a matrix, a block, a tensor or an ndim, by its rank. It
/// lasts as long as the handle, and is not to be unregistered.
template <class T, std::size_t Rank>
[[nodiscard]] _starpu_data_state* c_handle(const handle<T, Rank>& data,
                                           std::source_location where = std::source_location::current()) {
  static_assert(!std::is_const_v<T>, "sidus: C has no read-only handles");
  return detail::c_handle(sidus::detail::door::inside(data), where);
}

}  // namespace sidus::starpu

namespace sidus {

template <class T, std::size_t Rank>
[[nodiscard]] auto read(const starpu::handle_ref<T, Rank>& data) {
  return detail::make_access<detail::mode::read>(data);
}
template <class T, std::size_t Rank>
[[nodiscard]] auto write(const starpu::handle_ref<T, Rank>& data) {
  return detail::make_access<detail::mode::write>(data);
}
template <class T, std::size_t Rank>
[[nodiscard]] auto read_write(const starpu::handle_ref<T, Rank>& data) {
  return detail::make_access<detail::mode::read_write>(data);
}

}  // namespace sidus
