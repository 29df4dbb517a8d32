#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <ranges>
#include <source_location>
#include <span>
#include <type_traits>

#include <sidus/access.hpp>
#include <sidus/handle.hpp>
#include <sidus/label.hpp>
#include <sidus/settings.hpp>
#include <sidus/task.hpp>
#include <sidus/view.hpp>

namespace sidus {
namespace detail {

struct registration {
  label name;
  std::size_t element_bytes;
  std::span<const std::size_t> extents;
  /// Whether the caller gives the memory; if so, `address` and `strides` describe it.
  bool borrowed = false;
  const void* address = nullptr;
  std::span<const std::size_t> strides{};
};

template <class T>
constexpr std::size_t element_bytes() {
  static_assert(std::is_trivially_copyable_v<T>,
                "sidus: elements travel as bytes, so must be trivially copyable");
  static_assert(alignof(T) <= 64, "sidus: elements may be aligned to at most 64 bytes");
  return sizeof(T);
}

}  // namespace detail

/// This process's workers, devices and task graph. Every member may be called from any thread. Bodies and
/// callbacks may create handles and submit, but their waits are refused with an `error`.
class runtime : public detail::submitter<false, runtime> {
 public:
  explicit runtime(const settings& wanted = {});
  /// Waits for all tasks, and puts the value of every remaining handle back in the caller's memory. If a task
  /// failed and no wait has reported it, prints the cause and aborts.
  ~runtime();
  runtime(const runtime&) = delete;
  runtime& operator=(const runtime&) = delete;

  // Handles over the caller's memory, which holds their first value.

  template <class T>
  [[nodiscard]] handle<T, 0> value(const label& name, T& object) {
    return array(name, view<T, 0>(std::addressof(object), {}));
  }
  template <class T>
  void value(const label& name, const T&& temporary) = delete;
  template <class T>
  [[nodiscard]] handle<T, 1> vector(const label& name, T* elements, std::size_t size) {
    return array(name, view<T, 1>(elements, {size}));
  }
  template <std::ranges::contiguous_range Range>
    requires std::ranges::borrowed_range<Range>
  [[nodiscard]] auto vector(const label& name, Range&& elements) {
    return vector(name, std::ranges::data(elements), std::ranges::size(elements));
  }
  /// Column-major: element (i, j) is `elements[i + j * ld]`.
  template <class T>
  [[nodiscard]] handle<T, 2> matrix(const label& name, T* elements, std::size_t rows, std::size_t columns,
                                    std::size_t ld) {
    return array(name, view<T, 2>(elements, {rows, columns}, {1, ld}));
  }
  /// The first stride must be 1, and each later one must clear the dimensions before it.
  template <class T, std::size_t Rank>
  [[nodiscard]] handle<T, Rank> array(const label& name, const view<T, Rank>& elements) {
    std::array<std::size_t, Rank> extents{};
    std::array<std::size_t, Rank> strides{};
    for (std::size_t d = 0; d != Rank; ++d) {
      extents[d] = elements.extent(d);
      strides[d] = elements.stride(d);
    }
    return detail::door::make<handle<T, Rank>>(
        create({name, detail::element_bytes<T>(), extents, true, elements.data(), strides}));
  }

  // Handles whose memory is allocated at first use. They have no value until something writes them.

  template <class T>
  [[nodiscard]] handle<T, 0> value(const label& name) {
    return array<T, 0>(name, std::array<std::size_t, 0>{});
  }
  template <class T>
  [[nodiscard]] handle<T, 1> vector(const label& name, std::size_t size) {
    return array<T, 1>(name, std::array{size});
  }
  template <class T>
  [[nodiscard]] handle<T, 2> matrix(const label& name, std::size_t rows, std::size_t columns) {
    return array<T, 2>(name, std::array{rows, columns});
  }
  template <class T, std::size_t Rank>
  [[nodiscard]] handle<T, Rank> array(const label& name, const std::array<std::size_t, Rank>& extents) {
    static_assert(Rank <= detail::max_rank, "sidus: an array has at most 8 dimensions");
    return detail::door::make<handle<T, Rank>>(create({name, detail::element_bytes<T>(), extents}));
  }

  /// Waits for the access's turn, as a task would, and returns the value in host memory:
  /// `auto x = rt.acquire(read(handle));`. Throws `task_error` if it reads a failed value.
  template <class T, std::size_t Rank, detail::mode How>
  host_access<T, Rank> acquire(detail::access<T, Rank, How, false> access,
                               std::source_location where = std::source_location::current()) {
    return detail::door::make<host_access<T, Rank>>(acquire_erased(detail::use{access.target, How}, where));
  }

  /// Waits until no task, transfer or callback is left, and moves no data. If any failed or was skipped since
  /// the last call, throws the first such `task_error`.
  void wait(std::source_location where = std::source_location::current());

  /// The number of CPU workers, or of devices of that kind.
  [[nodiscard]] int workers(processor kind) const noexcept;

 private:
  friend struct detail::door;
  friend class detail::submitter<false, runtime>;

  explicit runtime(std::shared_ptr<detail::engine> started) : state_(std::move(started)) {}

  detail::data_pointer create(const detail::registration& wanted);
  task submit_erased(const detail::submission& wanted);
  detail::acquired acquire_erased(detail::use wanted, std::source_location where);

  std::shared_ptr<detail::engine> state_;
};

}  // namespace sidus
