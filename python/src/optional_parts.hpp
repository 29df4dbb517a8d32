#pragma once

// The parts of the module that need MPI or HDF5. The build leaves out their sources if it lacks those, and
// the weak references are then null.

#include "interpreter.hpp"

namespace sidus::python {

[[gnu::weak]] void bind_cluster(nb::module_& core);
[[gnu::weak]] void bind_arrays(nb::module_& core);
[[gnu::weak]] void bind_checkpoints(nb::module_& core);

}  // namespace sidus::python
