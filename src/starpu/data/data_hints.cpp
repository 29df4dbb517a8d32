// Asking where a handle's copies are, and where they should be.

#include <algorithm>

#include <fmt/format.h>

#include "starpu/data/access.hpp"
#include "starpu/data/handle.hpp"
#include "starpu/data/memory.hpp"

namespace sidus::detail::capi {
namespace {

/// Orders as a writer, with the value on the host, so that no device needs its copy.
struct eviction_operation {
  bool start(node& self, const failure_ptr& failed_input) const {
    engine& runtime = *running->runtime;
    if (failed_input) return true;
    runtime.values().claim_host(data_of(self.accesses().front()));
    runtime.workers().device_at(memory).drop(data_of(self.accesses().front()));
    return true;
  }

  memory_id memory;
};

struct host_eviction_operation {
  static constexpr node_kind kind_of_node = node_kind::event;
  static bool start(node& self, const failure_ptr& /*failed_input*/) {
    engine& runtime = *running->runtime;
    runtime.values().evict_from_host(data_of(self.accesses().front()));
    return true;
  }
};

/// Orders as a reader, and leaves a copy where the handle swaps to.
struct flush_operation {
  static bool start(node& self, const failure_ptr& failed_input) {
    engine& runtime = *running->runtime;
    if (!failed_input) runtime.values().paged()->flush(*data_of(self.accesses().front()).root);
    return true;
  }
};

/// A device's task that has a buffer for the handle, but neither its value nor its turn.
struct allocation_request {
  static void run(void* closure, void* /*queue*/, const binding* const* bindings) {
    const auto& wanted = *static_cast<allocation_request*>(closure);
    wanted.handle->bind(wanted.node, **bindings);
  }

  static constexpr operation_type describe() {
    operation_type type = describe_closure<allocation_request>();
    type.bodies[1] = type.bodies[2] = &run;
    type.destroy = [](void* closure) noexcept {
      drop_claim(*static_cast<allocation_request*>(closure)->handle);
    };
    return type;
  }

  handle_state* handle;
  unsigned node;
};
constexpr operation_type allocation_request_type = allocation_request::describe();

void request_on_device(session& now, handle_state& handle, unsigned node) {
  const std::size_t bytes = buffer_pool::rounded(handle.target->bytes());
  if (!footprint{bytes, bytes}.fits(now.runtime->workers().device_at(static_cast<memory_id>(node)).room()))
    return;
  const auto owner = std::ranges::find(now.workers, node, &worker_entry::node);
  const worker_choice alone =
      worker_choice_of(now, worker_set().set(static_cast<std::size_t>(owner - now.workers.begin())));
  allocation_request closure{&handle, node};
  const use what{handle.target, loosened(mode{})};
  ++handle.claims;
  now.runtime->flow().launch(
      now.runtime->submissions().link({label("starpu_data_request_allocation", nowhere),
                                       &allocation_request_type,
                                       &closure,
                                       {&what, 1},
                                       0,
                                       {.group = alone.members}},
                                      bit(owner->engine_worker.kind)));
}

bool is_on_disk(const session& now, unsigned node) { return node > now.runtime->workers().device_count(); }

/// Waits for the last writer, unless that waits for something that only the caller can give: a tag, a task, a
/// release or starpu_resume. Returns whether it has ended.
bool wait_for_writer(session& now, handle_state& handle) {
  now.runtime->plans().settle(*handle.target, nowhere);
  const task_ref writer = current_group(*handle.target).back();
  const auto has_ended = [&] { return is_released(writer); };
  if (has_ended()) return true;
  if (!now.runtime->room().is_paused() && !has_holds() && !now.has_closed_gates) return true;
  while (!wait_while_tasks_run(has_ended, "starpu_data_fetch_on_node")) {
    // The value may be on its way from a message, or from another of the program's threads.
    if (!now.runtime->polled().wanted() && !is_held_for_writing(handle)) return false;
  }
  return true;
}

task submit_flush(engine& runtime, handle_state& handle) {
  const use what{handle.target, mode::read};
  return runtime.submissions().submit_operation(flush_operation{}, label("copy to the disk", nowhere),
                                                {&what, 1});
}

}  // namespace

void send_home(handle_state& handle) {
  if (!has_value(handle)) return;
  if (handle.lives_on_disk) return void(submit_flush(*running->runtime, handle));
  const bool is_there = plainly_has_value(*handle.target) && is_unused(handle) &&
                        (handle.target->status >> handle.home & 1U) != 0;
  if (!is_there) pass_through_node(handle, handle.home);
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;
using sidus::detail::data;
using sidus::detail::memory_id;

int starpu_data_fetch_on_node(starpu_data_handle_t handle, unsigned node, unsigned async) {
  handle_state& state = checked(handle);
  if (state.partitioned || state.is_closed) return 0;
  session& now = checked_node(node);
  sidus::detail::engine& runtime = *now.runtime;
  const bool is_paged = state.target->root->paging != nullptr;
  guarded([&] {
    complete_views(state);
    const bool waits = async == 0 && !is_in_kernel_or_callback() && has_value(state) &&
                       wait_for_writer(now, state) && !(now.is_device(node) && runtime.room().is_paused());
    if (is_on_disk(now, node)) {
      // A child's siblings may be writing to the buffer that they share.
      if (!is_paged || state.parent != nullptr || !has_value(state))
        return runtime.own_tasks().wont_use(*state.target, nowhere);
      const sidus::task flush = submit_flush(runtime, state);
      if (waits) runtime.waits().for_task(sidus::detail::ref_of(flush));
      return;
    }
    if (waits) {
      starpu_data_acquire_on_node(handle, static_cast<int>(node), STARPU_R);
      return starpu_data_release_on_node(handle, static_cast<int>(node));
    }
    // There is nowhere to fetch it from, and the hint would wait for a worker, which may be paused.
    if (runtime.workers().device_count() == 0 && !is_paged) return;
    const auto owner = std::ranges::find(now.workers, node, &worker_entry::node);
    const sidus::worker engine_worker =
        node != STARPU_MAIN_RAM ? owner->engine_worker : sidus::worker{sidus::processor::cpu, 0};
    runtime.own_tasks().prefetch(*state.target, engine_worker.kind, engine_worker.index, nowhere);
  });
  return 0;
}

int starpu_data_prefetch_on_node(starpu_data_handle_t handle, unsigned node, unsigned async) {
  return starpu_data_fetch_on_node(handle, node, async);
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
  session& now = checked_node(node);
  handle_state& state = checked(handle);
  if (state.is_closed || is_on_disk(now, node) || starpu_data_test_if_allocated_on_node(handle, node) != 0)
    return 0;
  guarded([&] {
    data& root = *state.target->root;
    if (node != STARPU_MAIN_RAM) return request_on_device(now, state, node);
    if (!root.paging) return void(now.runtime->admissions().reserve(root));
    const sidus::detail::node_access all_of_it(&root, sidus::detail::mode::read);
    now.runtime->values().hold({&all_of_it, 1}, sidus::detail::holder::brief);
    now.runtime->values().let_go({&all_of_it, 1}, sidus::detail::holder::brief);
  });
  return 0;
}

void starpu_data_wont_use(starpu_data_handle_t handle) {
  handle_state& state = checked(handle);
  if (state.is_closed) return;
  if (state.partitioned)
    return void(std::ranges::for_each(state.plans.back().children, starpu_data_wont_use));
  if (state.home > STARPU_MAIN_RAM) starpu_data_fetch_on_node(handle, static_cast<unsigned>(state.home), 1);
  guarded([&] {
    complete_views(state);
    // With neither a home nor a disk to go to, it only becomes the first that a device evicts.
    if (!state.target->root->borrowed && !state.target->root->paging) return state.target->future.close();
    // The hint would bring the value to the host.
    if (!state.lives_on_device()) current().runtime->own_tasks().wont_use(*state.target, nowhere);
  });
}

int starpu_data_can_evict(starpu_data_handle_t handle, unsigned node, starpu_is_prefetch /*is_prefetch*/) {
  handle_state& state = checked(handle);
  const data& target = *state.target;
  if (is_on_disk(checked_node(node), node) || (target.borrowed_on >> node & 1U) != 0 || !state.plans.empty())
    return 0;
  if (node == STARPU_MAIN_RAM) {
    const bool has_other_place = target.paging ? state.out_of_core : target.status != data::on_host;
    if (target.borrowed || state.parent != nullptr || !has_other_place) return 0;
  }
  return is_unused(state) ? 1 : 0;
}

int starpu_data_evict_from_node(starpu_data_handle_t handle, unsigned node) {
  if (starpu_data_test_if_allocated_on_node(handle, node) == 0) return 0;
  sidus::detail::engine& runtime = *current().runtime;
  data& target = *handle->target;
  // The pager knows whether the buffer is in use, whatever tasks are still to come.
  if (node == STARPU_MAIN_RAM && target.paging && runtime.values().paged()->evict_now(target)) return 0;
  if (starpu_data_can_evict(handle, node, STARPU_FETCH) == 0 || (node == STARPU_MAIN_RAM && target.paging)) {
    starpu_data_wont_use(handle);
    return -1;
  }
  guarded([&] {
    if (!has_value(*handle)) return runtime.plans().discard(target, nowhere, true);
    const sidus::detail::use what{&target, sidus::detail::mode::read_write};
    const sidus::label name("evict", nowhere);
    runtime.flow().launch(
        node == STARPU_MAIN_RAM
            ? runtime.submissions().link_operation(host_eviction_operation{}, name, {&what, 1})
            : runtime.submissions().link_operation(eviction_operation{static_cast<memory_id>(node)}, name,
                                                   {&what, 1}));
  });
  if (!is_in_kernel_or_callback()) wait_for_uses(*handle);
  return starpu_data_test_if_allocated_on_node(handle, node) == 0 ? 0 : -1;
}

// A layout's operations may ask these two, so they take no lock that is held around such a call.

unsigned starpu_data_is_on_node(starpu_data_handle_t handle, unsigned node) {
  if (checked(handle).target == nullptr || handle->magic == handle_state::dormant)
    return handle->home == static_cast<int>(node) ? 1 : 0;
  const data& target = *handle->target;
  const std::uint32_t status = target.status.load();
  if (running != nullptr && checked_node(node).is_device(node)) return status >> node & 1U;
  if ((status & data::on_host) == 0) return 0;
  if (node == STARPU_MAIN_RAM) return target.has_host_buffer() || !target.root->paging ? 1 : 0;
  if (running == nullptr || !target.root->paging) return 0;
  const handle_state& root = root_of(*handle);
  const unsigned disk = target.root->swaps_to_home ? static_cast<unsigned>(root.home) : root.swap_node.load();
  return (disk == 0 || disk == node) && target.owner->values().paged()->is_saved(*target.root) ? 1 : 0;
}

unsigned starpu_data_test_if_allocated_on_node(starpu_data_handle_t handle, unsigned node) {
  if (checked(handle).home == static_cast<int>(node)) return 1;
  if (handle->target == nullptr) return 0;
  const data& target = *handle->target;
  if (node == STARPU_MAIN_RAM) return target.has_host_buffer() ? 1 : 0;
  if (running == nullptr) return 0;
  if (checked_node(node).is_device(node)) return (target.buffers | target.borrowed_on) >> node & 1U;
  return handle->swap_node == node ? 1 : starpu_data_is_on_node(handle, node);
}

void starpu_data_query_status(starpu_data_handle_t handle, int node, int* is_allocated, int* is_valid,
                              int* is_requested) {
  const auto memory = static_cast<unsigned>(node);
  if (is_allocated != nullptr)
    *is_allocated = static_cast<int>(starpu_data_test_if_allocated_on_node(handle, memory));
  if (is_valid != nullptr) *is_valid = static_cast<int>(starpu_data_is_on_node(handle, memory));
  if (is_requested != nullptr)
    *is_requested =
        node == STARPU_MAIN_RAM && (checked(handle).target->status.load() & data::writing_back) != 0 ? 1 : 0;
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
  if (handle->target == nullptr) return;
  if (data& root = *handle->target->root;
      root.paging && !handle->is_closed && !root_of(*handle).lives_on_device())
    root.owner->values().paged()->keep_in_memory(root, flag == 0);
}
unsigned starpu_data_get_ooc_flag(starpu_data_handle_t handle) { return checked(handle).out_of_core ? 1 : 0; }

// Commuting tasks always take all their handles at once, which is what an arbiter asks for.
struct starpu_arbiter {};
starpu_arbiter_t starpu_arbiter_create() { return new starpu_arbiter; }
void starpu_data_assign_arbiter(starpu_data_handle_t /*handle*/, starpu_arbiter_t /*arbiter*/) {}
void starpu_arbiter_destroy(starpu_arbiter_t arbiter) { delete arbiter; }
