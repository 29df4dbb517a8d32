// `sidus._core`, the compiled half of the package. It knows no defaults and few checks: those are in Python.

#include "optional_parts.hpp"
#include "reductions.hpp"
#include "runtime.hpp"
#include "tasks.hpp"

NB_MODULE(_core, core) {  // NOLINT(performance-unnecessary-value-param)
  using namespace sidus::python;
  // Caches keep a few objects for good.
  nb::set_leak_warnings(false);
  core.attr("version") = SIDUS_PYTHON_VERSION;
  for (const auto bind : {&bind_errors, &bind_views, &bind_bodies, &bind_reductions, &bind_context,
                          &bind_tasks, &bind_runtime, &bind_cluster, &bind_arrays, &bind_checkpoints}) {
    if (bind != nullptr) bind(core);
  }
}
