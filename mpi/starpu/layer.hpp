#pragma once

// The C API's MPI layer between its start and its shutdown. The cluster carries its messages; who owns a
// value and who has a copy follow StarPU's rules, which are kept here.

// The cluster's header comes first: it keeps MPI's C++ bindings out.
// clang-format off
#include "cluster/mpi_endpoint.hpp"
#include <starpu_mpi.h>
// clang-format on

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "c_cluster.hpp"
#include "communicators.hpp"
#include "starpu/tasks/argument_list.hpp"

namespace sidus::detail::capi {

struct distribution;

/// The built-in policy that chooses a task's rank (selection.cpp).
int most_data(int me, int ranks, starpu_data_descr* buffers, int count);

struct datatype_functions {
  starpu_mpi_datatype_allocate_func_t build = nullptr;
  starpu_mpi_datatype_node_allocate_func_t build_on_node = nullptr;
  starpu_mpi_datatype_free_func_t free = nullptr;
};

/// What a program may register before the layer starts. It is forgotten at the shutdown.
struct layer_registry {
  std::atomic<void (*)(starpu_task*)> before_submission{nullptr};

  // Under `submission_lock`.
  /// A free place is null.
  std::vector<starpu_mpi_select_node_policy_func_t> policies{most_data};
  int current_policy = STARPU_MPI_NODE_SELECTION_MOST_R_DATA;
  /// The last tag of each range, by its first.
  std::map<std::int64_t, std::int64_t> tag_ranges;

  spin_lock datatypes_lock;
  std::map<int, datatype_functions> datatypes;
};
[[nodiscard]] layer_registry& registered();

[[nodiscard]] bool is_counting_asked_for();

struct layer {
  layer(const std::shared_ptr<engine>& beneath, MPI_Comm initial);

  /// The counter for a rank of the initial communicator, or null while nothing is counted.
  [[nodiscard]] std::atomic<std::size_t>* counter_for(int peer) {
    return counts_bytes.load(std::memory_order_relaxed) && peer >= 0
               ? &bytes_sent[static_cast<std::size_t>(peer)]
               : nullptr;
  }
  /// Below MPI_THREAD_MULTIPLE, returns once the program may call MPI, unless it has transfers open.
  void leave_mpi() const {
    for (const c_cluster* each : {cluster.get(), outer_cluster.get()}) {
      if (each != nullptr && !each->messages().is_closed()) each->messages().leave_mpi();
    }
  }

  engine& runtime;
  /// Whether copies are evicted: the user has set the host's budget, and there is no disk to take them.
  const bool evicts;
  const std::unique_ptr<c_cluster> cluster;
  /// Over the world, if the initial communicator lacks some of it.
  std::unique_ptr<c_cluster> outer_cluster;
  communicator_table communicators;
  std::atomic<bool> caches;
  std::atomic<bool> counts_bytes;
  std::vector<std::atomic<std::size_t>> bytes_sent;
  layer_registry& registry = registered();

  // Under `submission_lock`. A distribution knows its place in each of the first two.
  std::vector<distribution*> cached;
  std::vector<distribution*> reducing;
  /// Empty unless `evicts`.
  copy_cache evictable;
  /// The arrival that `await_victims` has given up on.
  task_ref overdue_copy;
  /// What the cache has saved this rank from sending, if that is counted.
  std::optional<std::size_t> bytes_spared;
};

/// Null while it is not started.
extern layer* running_layer;

[[nodiscard]] inline layer& current_layer(const char* function = __builtin_FUNCTION()) {
  if (running_layer == nullptr) [[unlikely]]
    refuse(function, "call starpu_mpi_init first");
  return *running_layer;
}

/// Refuses a wait for other ranks where no message could move. A kernel may wait.
void require_may_wait_for_ranks(const char* function = __builtin_FUNCTION());

/// One call of the API on one communicator.
struct mpi_call {
  explicit mpi_call(MPI_Comm comm, const char* name = __builtin_FUNCTION())
      : now(current_layer(name)), ranks(now.communicators.at(comm, name)), function(name) {}
  mpi_call(layer& started, const communicator& over, const char* name)
      : now(started), ranks(over), function(name) {}

  [[nodiscard]] c_cluster& cluster() const { return ranks.is_outside ? *now.outer_cluster : *now.cluster; }
  /// Such as `task "gemm" (solver.c:41)`.
  [[nodiscard]] std::string describe_task() const;
  /// Ends the process for a mistake in the call, and names its task if it has one.
  [[noreturn]] void refuse(std::string_view text) const;
  [[nodiscard]] program_check& checks() const { return cluster().endpoint().checks(); }

  layer& now;
  const communicator& ranks;
  const char* function;
  /// Set while a task is being inserted.
  const argument_list* task = nullptr;
};

}  // namespace sidus::detail::capi
