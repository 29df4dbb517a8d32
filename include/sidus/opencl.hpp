#pragma once

// OpenCL bodies. This header needs no OpenCL headers, and a program that keeps to `launch` links no loader.

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <sidus/batch.hpp>
#include <sidus/detail/export.hpp>
#include <sidus/sidus.hpp>

// What cl_mem, cl_kernel, cl_command_queue, cl_context and cl_device_id point to.
// NOLINTBEGIN(bugprone-reserved-identifier): the names are OpenCL's.
struct _cl_mem;
struct _cl_kernel;
struct _cl_command_queue;
struct _cl_context;
struct _cl_device_id;
// NOLINTEND(bugprone-reserved-identifier)

namespace sidus {

/// What an OpenCL body sees of a handle: a buffer of packed elements, with a view's extents and strides.
template <class T, std::size_t Rank = 1>
class opencl_view : public detail::shape<Rank> {
 public:
  explicit opencl_view(const detail::binding& copy)
      : detail::shape<Rank>(copy.extents, copy.strides), buffer_(static_cast<_cl_mem*>(copy.address)) {}

  /// Null when there are no elements.
  [[nodiscard]] _cl_mem* buffer() const { return buffer_; }

 private:
  _cl_mem* buffer_;
};

namespace detail {

struct opencl_source {
  std::string origin;
  std::string text;
  std::string options;
};

struct opencl_argument {
  template <class T, std::size_t Rank>
  opencl_argument(const opencl_view<T, Rank>& view) : buffer(view.buffer()) {}
  template <class T>
  opencl_argument(const T& scalar) : value(&scalar), bytes(sizeof scalar) {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>,
                  "sidus: an OpenCL kernel takes views and plain values");
  }

  /// Null for a buffer.
  const void* value = nullptr;
  std::size_t bytes = 0;
  _cl_mem* buffer = nullptr;
};

}  // namespace detail

/// OpenCL C source. Each device builds it when a body first uses it; if that fails, so does the task, with
/// the build log. Copies are cheap and share the builds.
class SIDUS_API opencl_program {
 public:
  /// `options` go to the OpenCL compiler.
  [[nodiscard]] static opencl_program from_string(std::string source, std::string options = {});
  /// Reads the file now, and throws `error` if it cannot.
  [[nodiscard]] static opencl_program from_file(const std::string& path, std::string options = {});

 private:
  friend class opencl_queue;
  explicit opencl_program(detail::opencl_source source);

  std::shared_ptr<const detail::opencl_source> source_;
};

/// The work-items of a launch, in one to three dimensions.
struct opencl_range {
  opencl_range(std::size_t x) : dimensions(1), global{x, 1, 1} {}
  opencl_range(std::size_t x, std::size_t y) : dimensions(2), global{x, y, 1} {}
  opencl_range(std::size_t x, std::size_t y, std::size_t z) : dimensions(3), global{x, y, z} {}

  /// The same range in work-groups of this size. Otherwise OpenCL picks one.
  [[nodiscard]] opencl_range in_groups(std::size_t x, std::size_t y = 1, std::size_t z = 1) const {
    opencl_range grouped = *this;
    grouped.local = {x, y, z};
    return grouped;
  }

  unsigned dimensions;
  std::array<std::size_t, 3> global;
  std::array<std::size_t, 3> local{};
};

/// Where an OpenCL body puts its work. Bodies that get different queues may run at the same time.
class opencl_queue {
 public:
  /// Enqueues a kernel. A view is passed as its buffer, and anything else by value. An empty range does
  /// nothing.
  template <class... Arguments>
  void launch(const opencl_program& program, std::string_view name, const opencl_range& range,
              const Arguments&... arguments) {
    const std::array<detail::opencl_argument, sizeof...(Arguments)> erased{
        detail::opencl_argument(arguments)...};
    enqueue(kernel(program, name), range, erased);
  }

  /// For calling OpenCL directly. The kernel object is this body's to use until it returns; do not release
  /// it.
  [[nodiscard]] _cl_kernel* kernel(const opencl_program& program, std::string_view name) {
    return find_kernel(program.source_, name);
  }
  /// An in-order queue. The task ends when it has run what the body enqueued.
  [[nodiscard]] virtual _cl_command_queue* native() = 0;
  [[nodiscard]] virtual _cl_context* context() = 0;
  [[nodiscard]] virtual _cl_device_id* device() = 0;

 protected:
  ~opencl_queue() = default;

 private:
  virtual _cl_kernel* find_kernel(const std::shared_ptr<const detail::opencl_source>& source,
                                  std::string_view name) = 0;
  virtual void enqueue(_cl_kernel* kernel, const opencl_range& range,
                       std::span<const detail::opencl_argument> arguments) = 0;
};

namespace detail {

struct opencl_processor {
  static constexpr part role = body_on(processor::opencl);
  template <class T, std::size_t Rank>
  using view_type = opencl_view<T, Rank>;

  template <class Function, class... Values>
  static void call(Function& function, void* queue, Values&&... values) {
    constexpr bool fits = std::is_invocable_v<Function&, opencl_queue&, Values...>;
    static_assert(fits, "sidus: an OpenCL body takes an opencl_queue&, then one opencl_view for each access");
    if constexpr (fits) function(*static_cast<opencl_queue*>(queue), std::forward<Values>(values)...);
  }
};

}  // namespace detail

/// A body for OpenCL devices: `function(queue, views..., arguments...)`. It enqueues work and returns without
/// waiting.
template <class Function>
[[nodiscard]] detail::body<detail::opencl_processor, std::decay_t<Function>> on_opencl(Function&& function) {
  return {std::forward<Function>(function)};
}

/// What an OpenCL batch body gets in place of a view or an argument of type `T`.
template <class T>
using opencl_batch = batch<T, detail::opencl_processor>;

/// A body for many like tasks at once: `function(queue, batches...)`, with an `opencl_batch` for each access
/// and then for each argument. It follows the rules of `on_cuda_batch`. Buffers have no addresses, so a
/// kernel takes those of several tasks as separate parameters.
template <class Function>
[[nodiscard]] detail::batch_body<detail::opencl_processor, std::decay_t<Function>> on_opencl_batch(
    Function&& function) {
  return {std::forward<Function>(function)};
}

}  // namespace sidus
