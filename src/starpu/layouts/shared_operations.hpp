#pragma once

// What the built-in layouts' operations share. A packed value is the contents alone, with no header.

#include <fmt/core.h>
#include <starpu.h>

#include "base/diagnostics.hpp"
#include "starpu/layouts/dense_form.hpp"

namespace sidus::detail::capi {

constexpr starpu_data_copy_methods copy_methods_of(int (*any_to_any)(void*, unsigned, void*, unsigned,
                                                                     void*)) {
  starpu_data_copy_methods methods{};
  methods.any_to_any = any_to_any;
  return methods;
}

/// Reports the size and, if the caller wants the contents too, allocates a buffer and calls `fill` with it.
template <class Fill>
int pack_contents(unsigned node, std::size_t size, void** packed, starpu_ssize_t* bytes, Fill fill) {
  *bytes = static_cast<starpu_ssize_t>(size);
  if (packed == nullptr) return 0;
  *packed = nullptr;
  if (size == 0) return 0;
  const std::uintptr_t buffer = starpu_malloc_on_node_flags(node, size, 0);
  if (buffer == 0) return -ENOMEM;
  fill(buffer);
  *packed = pointer_from<void>(buffer);
  return 0;
}

inline void require_packed_size(std::size_t given, std::size_t expected) {
  if (given != expected) fatal(fmt::format("cannot unpack {} bytes into data of {} bytes", given, expected));
}

template <int (*Peek)(starpu_data_handle_t, unsigned, void*, std::size_t)>
int peek_and_free(starpu_data_handle_t handle, unsigned node, void* packed, std::size_t bytes) {
  const int status = Peek(handle, node, packed, bytes);
  if (packed != nullptr) starpu_free_on_node_flags(node, reinterpret_cast<std::uintptr_t>(packed), bytes, 0);
  return status;
}

}  // namespace sidus::detail::capi
