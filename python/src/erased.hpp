#pragma once

// The untyped halves of the public classes, which their templates otherwise call.

#include <functional>

#include <sidus/handle.hpp>

struct sidus::detail::door::erased {
  /// For a runtime or a cluster.
  template <class Context>
  struct of {
    static constexpr auto submit = std::mem_fn(&Context::submit_erased);
    static constexpr auto acquire = std::mem_fn(&Context::acquire_erased);
    static constexpr auto partition = std::mem_fn(&Context::partition_erased);
    static constexpr auto copy = std::mem_fn(&Context::copy_erased);
    static constexpr auto discard = std::mem_fn(&Context::discard_erased);
  };
  template <class Runtime>
  struct of_runtime : of<Runtime> {
    static constexpr auto create = std::mem_fn(&Runtime::create);
  };
  template <class Cluster>
  struct of_cluster : of<Cluster> {
    static constexpr auto adopt = std::mem_fn(&Cluster::adopt_erased);
    static constexpr auto migrate = std::mem_fn(&Cluster::migrate_erased);
    static constexpr auto open_reduction = std::mem_fn(&Cluster::open_erased);
    static constexpr auto spawn = std::mem_fn(&Cluster::spawn_erased);
  };
};
