#include "sched/numa_homes.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "machine/topology.hpp"

namespace sidus::detail {
namespace {

/// A slow-path handle's buffer is an object, or may be moving to the disk.
bool is_large(node_access access) {
  return !access.repeats() && !data_of(access).slow_path && data_of(access).is_array &&
         data_of(access).bytes() >= numa_homes::large_bytes;
}

bool is_on_host(const data& target) {
  return (target.status.load(std::memory_order_relaxed) & status_bit(memory_id::host)) != 0;
}

int locate(data& target) {
  int found = target.numa_node.load(std::memory_order_relaxed);
  if (found != unknown_node || !is_on_host(target)) return found;
  // The lock keeps the buffer in place. A hint is not worth waiting for it.
  const std::unique_lock held(target.lock, std::try_to_lock);
  if (!held || target.host_bytes() == nullptr) return unknown_node;
  found = numa_node_at(target.host_bytes() + target.bytes() / 2);
  if (found != unknown_node)
    target.numa_node.store(static_cast<std::int16_t>(found), std::memory_order_relaxed);
  return found;
}

}  // namespace

std::unique_ptr<numa_homes> numa_homes::make(const std::vector<thread_plan>& workers, shared_queues& queues) {
  std::set<int> nodes;
  for (const thread_plan& each : workers) nodes.insert(each.numa_node);
  nodes.erase(unknown_node);
  if (nodes.size() < 2) return nullptr;

  auto homes = std::make_unique<numa_homes>();
  homes->queues_.resize(static_cast<std::size_t>(*nodes.rbegin()) + 1);
  for (const int home : nodes) {
    std::vector<worker_index> near;
    std::vector<worker_index> far;
    for (worker_index worker_id = 0; worker_id != workers.size(); ++worker_id) {
      (workers[worker_id].numa_node == home ? near : far).push_back(worker_id);
    }
    homes->queues_[static_cast<std::size_t>(home)] = &queues.create(std::move(near), std::move(far));
  }
  return homes;
}

int numa_homes::home_of(node& task) const {
  struct share {
    int home = unknown_node;
    std::size_t bytes = 0;
  };
  // A task that is spread over more nodes than this is far from most of its data anywhere.
  std::array<share, 8> shares;
  for (const node_access access : task.accesses()) {
    if (!is_large(access)) continue;
    const int home = locate(data_of(access));
    const auto index = static_cast<std::size_t>(home);
    if (index >= queues_.size() || queues_[index] == nullptr) continue;
    const auto slot = std::ranges::find_if(
        shares, [&](const share& each) { return each.home == home || each.home == unknown_node; });
    // Written lines travel both ways.
    if (slot != shares.end())
      *slot = {home, slot->bytes + data_of(access).bytes() * (access.writes() ? 2 : 1)};
  }
  return std::ranges::max(shares, {}, &share::bytes).home;
}

void numa_homes::note_use(node& task, int numa_node) {
  for (const node_access access : task.accesses()) {
    if (!is_large(access)) continue;
    data& target = data_of(access);
    // A reader also adopts a buffer that the system cannot place, so that the system is not asked for ever.
    if (locate(target) == unknown_node && (access.writes() || is_on_host(target))) {
      target.numa_node.store(static_cast<std::int16_t>(numa_node), std::memory_order_relaxed);
    }
  }
}

}  // namespace sidus::detail
