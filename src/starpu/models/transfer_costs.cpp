// How long copies between memory nodes should take.

#include <fmt/core.h>

#include <bit>
#include <limits>

#include "starpu/data/handle.hpp"

namespace sidus::detail::capi {
namespace {

// For what has not been measured.
constexpr link_cost typical_bus{10'000, 0.1};
constexpr link_cost typical_disk{100'000, 1};

/// NaN where a node does not exist.
link_cost cost_between(unsigned from, unsigned to) {
  constexpr double unknown = std::numeric_limits<double>::quiet_NaN();
  if (from == to) return {0, 0};
  if (running == nullptr || std::max(from, to) >= running->memory_nodes) return {unknown, unknown};
  const session& now = *running;
  if (std::max(from, to) > now.runtime->workers().device_count()) return typical_disk;
  placement& places = now.runtime->scheduling().places();
  return places.link(static_cast<memory_id>(from), static_cast<memory_id>(to)).value_or(typical_bus);
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

double starpu_transfer_bandwidth(unsigned from, unsigned to) {
  const double ns_per_byte = cost_between(from, to).ns_per_byte;
  return ns_per_byte != 0 ? 1000 / ns_per_byte : 0;
}

double starpu_transfer_latency(unsigned from, unsigned to) {
  return cost_between(from, to).latency_ns / 1000;
}

double starpu_transfer_predict(unsigned from, unsigned to, size_t size) {
  return cost_between(from, to).of(size) / 1000;
}

void starpu_bus_print_bandwidth(FILE* output) {
  const unsigned count = running != nullptr ? running->memory_nodes.load() : 0;
  for (unsigned from = 0; from != count; ++from) {
    for (unsigned to = 0; to != count; ++to) {
      if (from == to) continue;
      std::fprintf(output, "node %u to node %u: %.0f MB/s, after %.1f us\n", from, to,
                   starpu_transfer_bandwidth(from, to), starpu_transfer_latency(from, to));
    }
  }
}

double starpu_data_expected_transfer_time(starpu_data_handle_t handle, unsigned node,
                                          starpu_data_access_mode mode) {
  const sidus::detail::data& target = *checked(handle).target;
  if (node >= current().memory_nodes) refuse(__func__, fmt::format("there is no memory node {}", node));
  const std::uint32_t memories = (2U << current().runtime->workers().device_count()) - 1;
  // Relaxed: the answer only guides a choice.
  const std::uint32_t holders = target.status.load(std::memory_order_relaxed) & memories;
  if ((mode & STARPU_R) == 0 || holders == 0 || (holders >> node & 1U) != 0) return 0;
  return starpu_transfer_predict(static_cast<unsigned>(std::countr_zero(holders)), node, target.bytes());
}

double starpu_task_expected_data_transfer_time(unsigned node, starpu_task* task) {
  double total = 0;
  for (unsigned index = 0; task->cl != nullptr && index != STARPU_TASK_GET_NBUFFERS(task); ++index) {
    total += starpu_data_expected_transfer_time(STARPU_TASK_GET_HANDLE(task, index), node,
                                                STARPU_TASK_GET_MODE(task, index));
  }
  return total;
}

double starpu_task_expected_data_transfer_time_for(starpu_task* task, unsigned worker) {
  return starpu_task_expected_data_transfer_time(worker_at(static_cast<int>(worker)).node, task);
}
