#pragma once

#include <sidus/detail/array_core.hpp>

#include "cluster.hpp"

namespace sidus::python {

/// A distributed array.
struct python_array {
  wrapped<value_format> format;
  wrapped<runtime_object> owner;

  [[nodiscard]] detail::array_core& core() const { return *owner->state<detail::array_core>(); }
};

}  // namespace sidus::python
