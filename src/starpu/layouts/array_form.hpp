#pragma once

// Lets the engine treat the built-in dense layouts as its own arrays, without going through their operations.

#include <starpu.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include <sidus/detail/export.hpp>

namespace sidus::detail::capi {

/// Strides are in elements.
struct array_shape {
  std::size_t element_bytes;
  std::size_t rank;
  std::array<std::size_t, 8> extents;
  std::array<std::size_t, 8> strides;
  void* address;
};

/// The array that `descriptor` describes, if `ops` is a dense layout's own table, the allocation has
/// its natural size, the first stride is 1 and no elements overlap. A variable has rank 0, and void data is
/// an empty vector. Without a pointer, the strides are packed.
[[nodiscard]] std::optional<array_shape> as_array(const starpu_data_interface_ops* ops,
                                                  const void* descriptor);

/// Points a descriptor that `as_array` accepts at a buffer. Null `strides` leave its leading dimensions
/// alone. An ndim descriptor keeps them in an array of its own, which a bytewise copy of it shares.
void point_at(const starpu_data_interface_ops* ops, void* descriptor, void* address,
              const std::size_t* strides);

/// What a kernel may change of a vector or a matrix. A vector has one column, and other layouts have none.
struct lengths {
  std::uint32_t nx = 0;
  std::uint32_t ny = 0;
  std::uint32_t ld = 0;
  bool operator==(const lengths&) const = default;
};
/// Both are for a descriptor that `as_array` accepts, and touch none of its other fields.
[[nodiscard]] SIDUS_INTERNAL lengths lengths_of(const starpu_data_interface_ops* ops, const void* descriptor);
void set_lengths(const starpu_data_interface_ops* ops, void* descriptor, const lengths& changed);

}  // namespace sidus::detail::capi
