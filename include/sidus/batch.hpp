#pragma once

// Bodies for many like tasks at once. `on_cuda_batch` and `on_opencl_batch` make them.

#include <cstddef>
#include <cstring>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <sidus/detail/batch_call.hpp>
#include <sidus/detail/erasure.hpp>

namespace sidus {
namespace detail {

template <class T, std::size_t Rank>
  requires(!std::is_const_v<T>)
view<const T, Rank> made_const(const view<T, Rank>& elements);
template <class View>
using const_view_of = decltype(detail::made_const(std::declval<View>()));

}  // namespace detail

/// One access or one argument, for all the tasks of a batch. `T` is the view that a body for one task would
/// get, or a const reference to the argument. The batch is valid until the body returns, and the arrays that
/// it puts on the device until the body's work has ended.
template <class T, class Processor>
class batch {
 public:
  /// From a batch of views to one of const views.
  template <class Other>
    requires(!std::is_reference_v<T> && std::is_same_v<detail::const_view_of<Other>, T>)
  batch(const batch<Other, Processor>& other)
      : call_(other.call_), source_(other.source_), get_(&get<Other>) {}

  /// The number of tasks, which is at least 1.
  [[nodiscard]] std::size_t size() const { return call_->closures.size(); }
  /// What one task has. The views of an access have the same extents and strides in every task.
  [[nodiscard]] T operator[](std::size_t task) const { return get_(source_, *call_, task); }

  /// Makes an array on the device of `make(0)` to `make(size() - 1)`, and returns its view. The values are
  /// copied as bytes, as a kernel's parameters are. Work that the body enqueues afterwards may read them.
  template <class Make>
  [[nodiscard]] auto on_device(Make make) const {
    using value = std::remove_cvref_t<decltype(make(std::size_t{}))>;
#ifndef __CUDACC__  // There, a lambda for both host and device is not trivial, but is passed as bytes.
    static_assert(std::is_trivially_copy_constructible_v<value>,
                  "sidus: values go to the device as bytes, so must be trivially copyable");
#endif
    constexpr std::size_t width = sizeof(value);  // NOLINT(bugprone-sizeof-expression): it may be a pointer.
    const std::size_t count = size();
    std::vector<std::byte> bytes(count * width);
    for (std::size_t task = 0; task != count; ++task) {
      const value& made = make(task);
      std::memcpy(&bytes[task * width], static_cast<const void*>(std::addressof(made)), width);
    }
    using array = typename Processor::template view_type<const value, 1>;
    return array(detail::binding{call_->arrays->upload(bytes), &count, nullptr});
  }
  /// Makes an array on the device of what each task has.
  [[nodiscard]] auto on_device() const {
    return on_device([this](std::size_t task) -> T { return (*this)[task]; });
  }
  /// Makes an array on a CUDA device of each view's `data()`, as the batched routines of cuBLAS want it.
  [[nodiscard]] auto pointers() const {
    return on_device([this](std::size_t task) { return (*this)[task].data(); }).data();
  }

 private:
  friend struct detail::door;
  template <class Other, class OtherProcessor>
  friend class batch;

  template <class Made>
  using maker = Made (*)(const detail::batch_call& call, std::size_t task);
  using any_function = void (*)();

  batch(const detail::batch_call* call, maker<T> source)
      : call_(call), source_(reinterpret_cast<any_function>(source)), get_(&get<T>) {}
  template <class Made>
  static T get(any_function source, const detail::batch_call& call, std::size_t task) {
    return reinterpret_cast<maker<Made>>(source)(call, task);
  }

  const detail::batch_call* call_;
  /// A `maker` of `T` or of what converts to it, which `get_` knows.
  any_function source_;
  T (*get_)(any_function source, const detail::batch_call& call, std::size_t task);
};

namespace detail {

/// Calls the batch body at `Position` of a closure.
template <class Processor, class Closure, std::size_t Position, class Accesses = typename Closure::accesses>
struct erased_batch;

template <class Processor, class Closure, std::size_t Position, std::size_t... Access>
struct erased_batch<Processor, Closure, Position, index_list<Access...>> {
  static Closure& parts_of(void* closure) { return *static_cast<Closure*>(closure); }
  static auto& function_of(void* closure) { return detail::part_at<Position>(parts_of(closure)).function; }

  template <std::size_t Wanted>
  static auto view_of(const batch_call& call, std::size_t task) {
    Closure& parts = parts_of(call.closures[task]);
    const std::size_t first =
        (std::size_t{0} + ... + (Access < Wanted ? detail::part_at<Access>(parts).count() : 0));
    return detail::part_at<Wanted>(parts).template bind<Processor>(call.bindings + task * call.uses + first);
  }

  static auto& arguments_of(void* closure) {
    return detail::part_at<Closure::template position<part::arguments>>(parts_of(closure)).values;
  }
  template <std::size_t Wanted>
  static const auto& argument_of(const batch_call& call, std::size_t task) {
    return std::get<Wanted>(arguments_of(call.closures[task]));
  }

  template <class T>
  static batch<T, Processor> batch_of(const batch_call& call, T (*get)(const batch_call&, std::size_t)) {
    return door::make<batch<T, Processor>>(&call, get);
  }

  template <std::size_t... Argument>
  static void call_with(void* queue, const batch_call& call, std::index_sequence<Argument...> /*arguments*/) {
    Processor::call(function_of(call.closures[0]), queue, batch_of(call, &view_of<Access>)...,
                    batch_of(call, &argument_of<Argument>)...);
  }

  static void run(void* queue, const batch_call& call) {
    if constexpr (Closure::template count<part::arguments> != 0) {
      using values = std::remove_reference_t<decltype(arguments_of(nullptr))>;
      call_with(queue, call, std::make_index_sequence<std::tuple_size_v<values>>{});
    } else {
      call_with(queue, call, std::index_sequence<>{});
    }
  }

  static void copy_captures(void* closure, void* to) {
    using function = std::remove_reference_t<decltype(function_of(closure))>;
    if constexpr (Closure::has_lists) {
      // Like tasks have lists of the same lengths.
      const std::size_t lengths[] = {detail::part_at<Access>(parts_of(closure)).count()...};
      to = static_cast<std::byte*>(std::memcpy(to, lengths, sizeof lengths)) + sizeof lengths;
    }
    if constexpr (std::is_empty_v<function>) return;
#if __has_builtin(__builtin_clear_padding)
    // What lies between the captures would keep like tasks apart.
    if constexpr (std::is_trivially_copy_constructible_v<function>) {
      function copy(function_of(closure));
      __builtin_clear_padding(&copy);
      return void(std::memcpy(to, static_cast<const void*>(&copy), sizeof copy));
    }
#endif
    std::memcpy(to, static_cast<const void*>(std::addressof(function_of(closure))), sizeof(function));
  }
};

template <class Processor, class Function>
struct batch_body {
  static constexpr part role = static_cast<part>(static_cast<std::size_t>(Processor::role) + processor_kinds);

  template <class Closure>
  using caller = erased_batch<Processor, Closure, Closure::template position<role>>;
  template <class Closure>
  static constexpr batch_type erased_for{
      &caller<Closure>::run, &caller<Closure>::copy_captures,
      (Closure::has_lists ? Closure::template count<part::access> * sizeof(std::size_t) : 0) +
          (std::is_empty_v<Function> ? 0 : sizeof(Function))};

  Function function;
};

}  // namespace detail
}  // namespace sidus
