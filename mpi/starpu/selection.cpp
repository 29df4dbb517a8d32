// The policies that choose a task's rank when its written data does not.

#include <fmt/core.h>

#include <algorithm>

#include "distribution.hpp"
#include "distribution/owner_map.hpp"

namespace sidus::detail::capi {
namespace {

/// The caller holds `submission_lock`.
starpu_mpi_select_node_policy_func_t& policy_at(layer_registry& now, int policy,
                                                const char* function = __builtin_FUNCTION()) {
  const auto index = static_cast<std::size_t>(policy);
  if (index >= now.policies.size() || now.policies[index] == nullptr)
    refuse(function, fmt::format("node selection policy {} is not registered", policy));
  return now.policies[index];
}

/// How many times a buffer would travel if its owner did not run the task.
std::size_t trips_of(const starpu_data_descr& buffer) {
  return ((buffer.mode & STARPU_R) != 0 ? 1U : 0U) + ((buffer.mode & STARPU_W) != 0 ? 1U : 0U);
}

}  // namespace

int most_data(int /*me*/, int /*ranks*/, starpu_data_descr* buffers, int count) {
  rank_choice_by_bytes shares;
  for (const starpu_data_descr& each : std::span(buffers, static_cast<std::size_t>(count))) {
    const int owner = trips_of(each) != 0 ? starpu_mpi_data_get_rank(each.handle) : no_rank;
    if (owner >= 0) shares.add(owner, trips_of(each) * starpu_data_get_size(each.handle));
  }
  return shares.best();
}

int select_rank(const mpi_call& call, int policy, std::span<const starpu_data_descr> buffers) {
  bool is_partial = false;
  bool owns_some = false;
  for (const starpu_data_descr& each : buffers) {
    if (trips_of(each) == 0) continue;
    is_partial = is_partial || each.handle == nullptr;
    if (each.handle != nullptr && owned(call, each.handle).owner == call.ranks.rank) owns_some = true;
  }
  if (is_partial && owns_some)
    call.refuse("this rank owns some of the task's data, and cannot tell where it runs from a NULL handle");
  if (is_partial) return no_rank;

  std::unique_lock held(submission_lock());
  const starpu_mpi_select_node_policy_func_t choose = policy_at(
      call.now.registry,
      policy == STARPU_MPI_NODE_SELECTION_CURRENT_POLICY ? call.now.registry.current_policy : policy,
      call.function);
  held.unlock();
  const int chosen = choose(call.ranks.rank, call.ranks.size, const_cast<starpu_data_descr*>(buffers.data()),
                            static_cast<int>(buffers.size()));
  if (chosen != STARPU_MPI_PER_NODE) call.ranks.require_rank(chosen, call.function);
  return chosen;
}

SIDUS_BEGIN_C_API

int starpu_mpi_node_selection_register_policy(starpu_mpi_select_node_policy_func_t function) {
  if (function == nullptr) refuse(__func__, "the policy is NULL");
  auto& policies = registered().policies;
  const std::lock_guard held(submission_lock());
  auto place = std::ranges::find(policies, nullptr);
  if (place == policies.end()) place = policies.insert(place, nullptr);
  *place = function;
  return static_cast<int>(place - policies.begin());
}

int starpu_mpi_node_selection_unregister_policy(int policy) {
  const std::lock_guard held(submission_lock());
  if (policy == STARPU_MPI_NODE_SELECTION_MOST_R_DATA) refuse(__func__, "the built-in policy stays");
  // The shutdown has forgotten it already.
  if (running_layer == nullptr && std::cmp_greater_equal(policy, registered().policies.size())) return 0;
  policy_at(registered(), policy) = nullptr;
  return 0;
}

int starpu_mpi_node_selection_get_current_policy() {
  const std::lock_guard held(submission_lock());
  return registered().current_policy;
}

int starpu_mpi_node_selection_set_current_policy(int policy) {
  layer_registry& now = registered();
  const std::lock_guard held(submission_lock());
  policy_at(now, policy);
  now.current_policy = policy;
  return 0;
}

SIDUS_END_C_API

}  // namespace sidus::detail::capi
