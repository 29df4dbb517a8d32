#include "layer.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"

namespace sidus::detail::capi {
namespace {

/// Tracing aligns the ranks' clocks and checking compares their programs, so with either they start and close
/// together.
bool needs_collectives(const engine& runtime) {
  return runtime.trace() != nullptr || runtime.checks() != nullptr;
}

}  // namespace

layer* running_layer = nullptr;

bool is_counting_asked_for() {
  return is_switched_on("STARPU_MPI_STATS", is_switched_on("STARPU_COMM_STATS"));
}

layer::layer(const std::shared_ptr<engine>& beneath, MPI_Comm initial)
    : runtime(*beneath),
      evicts(runtime.host().is_strict() && !runtime.values().has_swap_space()),
      cluster(std::make_unique<c_cluster>(beneath, initial, needs_collectives(runtime), evicts)),
      communicators(initial),
      caches(is_switched_on("STARPU_MPI_CACHE", true)),
      counts_bytes(is_counting_asked_for()),
      bytes_sent(static_cast<std::size_t>(cluster->messages().size())) {
  if (communicators.at(MPI_COMM_WORLD, "starpu_mpi_init").is_outside)
    outer_cluster = std::make_unique<c_cluster>(beneath, MPI_COMM_WORLD, false, evicts);
  if (is_switched_on("STARPU_MPI_CACHE_STATS")) bytes_spared = 0;
}

layer_registry& registered() {
  static layer_registry& only = *new layer_registry;  // Programs shut down from their own exit handlers.
  return only;
}

std::string mpi_call::describe_task() const {
  if (task == nullptr) return "a task";
  const label named = task->task_label();
  return fmt::format("task \"{}\"{}", named.text, describe_site(named.where));
}

void mpi_call::refuse(std::string_view text) const {
  capi::refuse(function, task != nullptr ? fmt::format("{}: {}", describe_task(), text) : std::string(text));
}

void require_may_wait_for_ranks(const char* function) {
  if (mpi_endpoint::is_polling()) refuse(function, "the callback of a transfer may not wait for messages");
  if (is_paused_by_this_thread()) refuse(function, "this thread holds a scoped_pause, so no message moves");
}

}  // namespace sidus::detail::capi
