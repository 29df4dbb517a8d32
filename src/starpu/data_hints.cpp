// Asking where a handle's copies are, and where they should be.

#include <algorithm>

#include <fmt/format.h>

#include "starpu/edges.hpp"
#include "starpu/handle.hpp"
#include "starpu/memory.hpp"

namespace sidus::detail::capi {
namespace {

/// Orders as a writer, with the value on the host, so that no device needs its copy.
struct eviction_operation {
  bool start(engine& runtime, node& self, const failure_ptr& failed_input) const {
    if (failed_input) return true;
    runtime.values().claim_host(data_of(self.accesses().front()));
    runtime.device_at(memory).drop(data_of(self.accesses().front()));
    return true;
  }

  memory_id memory;
};

bool is_on_disk(const session& now, unsigned node) { return node > now.runtime->device_count(); }

/// Whether the pager has moved it out.
bool is_paged_out(const data& target) {
  return target.root->paging && !target.owner->values().is_resident(*target.root);
}

/// Whether the next value may depend on a tag or a task that the caller has yet to give.
bool may_wait_for_program(data& target) {
  if (plainly_has_value(target) && is_released(current_group(target).back())) return false;
  const std::lock_guard held(edges_lock());
  return !closed_gates().empty();
}

}  // namespace
}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;
using sidus::detail::data;
using sidus::detail::memory_id;

int starpu_data_fetch_on_node(starpu_data_handle_t handle, unsigned node, unsigned async) {
  if (async == 0) require_may_block();
  session& now = checked_node(node);
  handle_state& state = checked(handle);
  if (state.partitioned || state.is_closed) return 0;
  guarded([&] {
    if (is_on_disk(now, node)) return now.runtime->wont_use(*state.target, nowhere);
    if (async == 0 && has_value(state)) {
      starpu_data_acquire_on_node(handle, static_cast<int>(node), STARPU_R);
      return starpu_data_release_on_node(handle, static_cast<int>(node));
    }
    // There is nowhere to fetch it from, and the hint would wait for a worker, which may be paused.
    if (now.runtime->device_count() == 0 && !state.target->root->paging) return;
    const auto owner = std::ranges::find(now.workers, node, &worker_entry::node);
    const sidus::worker seat =
        node != STARPU_MAIN_RAM ? owner->seat : sidus::worker{sidus::processor::cpu, 0};
    now.runtime->prefetch(*state.target, seat.kind, seat.index, nowhere);
  });
  return 0;
}

int starpu_data_prefetch_on_node(starpu_data_handle_t handle, unsigned node, unsigned async) {
  (void)checked_node(node);
  const handle_state& state = checked(handle);
  if (state.partitioned || state.is_closed) return 0;
  const bool waits = async == 0 && !sidus::detail::this_thread.inside_runtime &&
                     !guarded([&] { return may_wait_for_program(*state.target); });
  return starpu_data_fetch_on_node(handle, node, waits ? 0 : 1);
}

int starpu_data_prefetch_on_node_prio(starpu_data_handle_t handle, unsigned node, unsigned async,
                                      int /*priority*/) {
  return starpu_data_prefetch_on_node(handle, node, async);
}

int starpu_data_idle_prefetch_on_node(starpu_data_handle_t handle, unsigned node, unsigned async) {
  return starpu_data_prefetch_on_node(handle, node, async);
}

int starpu_data_idle_prefetch_on_node_prio(starpu_data_handle_t handle, unsigned node, unsigned async,
                                           int /*priority*/) {
  return starpu_data_prefetch_on_node(handle, node, async);
}

int starpu_data_request_allocation(starpu_data_handle_t handle, unsigned node) {
  (void)checked(handle);
  (void)checked_node(node);
  return 0;
}

void starpu_data_wont_use(starpu_data_handle_t handle) {
  handle_state& state = checked(handle);
  if (state.is_closed) return;
  if (state.partitioned) {
    std::ranges::for_each(state.plans.back().children, starpu_data_wont_use);
  } else {
    guarded([&] { current().runtime->wont_use(*state.target, nowhere); });
  }
}

int starpu_data_can_evict(starpu_data_handle_t handle, unsigned node, starpu_is_prefetch /*is_prefetch*/) {
  const handle_state& state = checked(handle);
  if (!checked_node(node).is_device(node) || state.home == static_cast<int>(node) || !state.plans.empty())
    return 0;
  return std::ranges::all_of(current_group(*state.target), sidus::detail::is_released) ? 1 : 0;
}

int starpu_data_evict_from_node(starpu_data_handle_t handle, unsigned node) {
  if (starpu_data_test_if_allocated_on_node(handle, node) == 0) return 0;
  sidus::detail::engine& runtime = *running->runtime;
  if (starpu_data_can_evict(handle, node, STARPU_FETCH) == 0 || sidus::detail::this_thread.inside_runtime) {
    starpu_data_wont_use(handle);
    return -1;
  }
  guarded([&] {
    if (!has_value(*handle)) return runtime.plans().discard(*handle->target, nowhere, true);
    const sidus::detail::use what{handle->target, sidus::detail::mode::read_write};
    runtime.launch(runtime.link_operation(eviction_operation{static_cast<memory_id>(node)},
                                          sidus::label("evict", nowhere), {&what, 1}));
  });
  wait_for_uses(*handle);
  return starpu_data_test_if_allocated_on_node(handle, node) == 0 ? 0 : -1;
}

unsigned starpu_data_is_on_node(starpu_data_handle_t handle, unsigned node) {
  const data& target = *checked(handle).target;
  const std::uint32_t status = target.status.load();
  if (checked_node(node).is_device(node)) return status >> node & 1U;
  return (status & data::on_host) != 0 && is_paged_out(target) == (node != STARPU_MAIN_RAM) ? 1 : 0;
}

unsigned starpu_data_test_if_allocated_on_node(starpu_data_handle_t handle, unsigned node) {
  session& now = checked_node(node);
  data& target = *checked(handle).target;
  if (handle->home == static_cast<int>(node)) return 1;
  if (now.is_device(node))
    return now.runtime->device_at(static_cast<memory_id>(node)).has_replica(target) ? 1 : 0;
  if (is_on_disk(now, node)) return starpu_data_is_on_node(handle, node);
  if (target.root->paging) return is_paged_out(target) ? 0 : 1;
  const std::lock_guard held(target.root->lock);
  return target.root->host.address != nullptr ? 1 : 0;
}

void starpu_data_query_status(starpu_data_handle_t handle, int node, int* is_allocated, int* is_valid,
                              int* is_requested) {
  const auto memory = static_cast<unsigned>(node);
  if (is_allocated != nullptr)
    *is_allocated = static_cast<int>(starpu_data_test_if_allocated_on_node(handle, memory));
  if (is_valid != nullptr) *is_valid = static_cast<int>(starpu_data_is_on_node(handle, memory));
  if (is_requested != nullptr)
    *is_requested =
        node == STARPU_MAIN_RAM && (checked(handle).target->status.load() & data::homebound) != 0 ? 1 : 0;
}

void starpu_data_query_status2(starpu_data_handle_t handle, int node, int* is_allocated, int* is_valid,
                               int* is_loading, int* is_requested) {
  int on_its_way = 0;
  starpu_data_query_status(handle, node, is_allocated, is_valid, &on_its_way);
  if (is_loading != nullptr) *is_loading = on_its_way;
  if (is_requested != nullptr) *is_requested = on_its_way;
}

unsigned starpu_data_test_if_mapped_on_node(starpu_data_handle_t /*handle*/, unsigned /*node*/) { return 0; }
int starpu_map_enabled() { return 0; }

void starpu_memchunk_tidy(unsigned /*node*/) {}
void starpu_data_advise_as_important(starpu_data_handle_t /*handle*/, unsigned /*is_important*/) {}
void starpu_data_set_ooc_flag(starpu_data_handle_t handle, unsigned flag) {
  checked(handle).out_of_core = flag != 0;
}
unsigned starpu_data_get_ooc_flag(starpu_data_handle_t handle) { return checked(handle).out_of_core ? 1 : 0; }

// Commuting tasks always take all their handles at once, which is what an arbiter asks for.
struct starpu_arbiter {};
starpu_arbiter_t starpu_arbiter_create() { return new starpu_arbiter; }
void starpu_data_assign_arbiter(starpu_data_handle_t /*handle*/, starpu_arbiter_t /*arbiter*/) {}
void starpu_arbiter_destroy(starpu_arbiter_t arbiter) { delete arbiter; }
