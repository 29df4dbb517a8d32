#include "device/cache_warming.hpp"

#include "base/small_vector.hpp"
#include "data/data.hpp"
#include "graph/ordering.hpp"

namespace sidus::detail {
namespace {

/// Beyond these, a task's lines would push those of the others out of the cache.
constexpr std::size_t most_warmed_accesses = 8;
constexpr std::size_t most_warmed_successors = 2;

template <class Visit>
void for_each_handle(std::span<node* const> tasks, Visit visit) {
  for (node* task : tasks) {
    if (task->access_count > most_warmed_accesses) continue;
    for (const node_access access : task->accesses()) visit(data_of(access));
  }
}

/// Unlike the bare builtin, this counts as an effect, so GCC does not delete a loop that does nothing else.
void warm_line(const void* address) {
  __builtin_prefetch(address);
  __asm__ volatile("" : : "r"(address));
}

void warm_bytes(const void* first, std::size_t bytes) {
  const char* const start = static_cast<const char*>(first);
  for (std::size_t offset = 0; offset < bytes; offset += cache_line) warm_line(start + offset);
  warm_line(start + bytes - 1);
}

}  // namespace

void warm_shapes(std::span<node* const> tasks) {
  for_each_handle(tasks, [](const data& target) {
    warm_line(&target.status);
    warm_bytes(&target.shape, sizeof target.shape);
    warm_line(&target.object);
  });
}

void warm_replicas(std::span<node* const> tasks, memory_id device) {
  const std::size_t slot = static_cast<std::size_t>(device) - 1;
  for_each_handle(tasks, [](const data& target) { warm_line(&target.replicas); });
  warm_shapes(tasks);
  for_each_handle(tasks, [&](const data& target) { warm_line(target.replicas.data() + slot); });
  for_each_handle(tasks, [&](const data& target) {
    if (const replica* copy = target.replicas[slot].get()) warm_bytes(copy, sizeof *copy);
  });
}

void warm_successors(std::span<node* const> tasks) {
  for (const node* task : tasks) warm_node(*task);
  small_vector<node*, warming_stride * most_warmed_successors> next;
  for (node* task : tasks) {
    warm_line(task->model);
    std::size_t count = 0;
    current_edges(*task).for_each([&](edge out) {
      warm_node(out.successor());
      if (++count <= most_warmed_successors && out.runs_ahead()) next.push_back(&out.successor());
    });
  }
  // The tasks keep them blocked, and the accesses of a blocked node do not change.
  warm_shapes({next.data(), next.size()});
}

}  // namespace sidus::detail
