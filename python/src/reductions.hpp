#pragma once

#include <memory>

#include <sidus/reduction.hpp>

#include "interpreter.hpp"

namespace sidus::python {

/// A reduction for one element type and one order of axes.
struct python_rule {
  std::shared_ptr<const detail::reduction_rule> rule;
};

void bind_reductions(nb::module_& core);

}  // namespace sidus::python
