#include "starpu/access.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "starpu/job.hpp"
#include "starpu/workers.hpp"

namespace sidus::detail::capi {
namespace {

/// The closure of an acquire's node. On a device that node is a task, whose body borrows the replica.
struct acquisition {
  handle_state* handle;
  /// A memory node, or a negative number for none.
  int memory;
  void (*callback)(void*);
  void* argument;
  /// For one that blocks, in place of those two.
  std::atomic<bool>* granted;
  node* self = nullptr;
  replica* loan = nullptr;
  bool is_granted = false;
  /// A try that found others ahead of it. It keeps its place in the order, and does nothing there.
  bool is_withdrawn = false;
  std::thread::id asker = std::this_thread::get_id();
  held_accesses::entry listing{};

  /// The program's own buffer is on that device or disk, and is filled from the host's.
  [[nodiscard]] bool is_at_distant_home() const {
    return handle->has_distant_home() && memory == handle->home;
  }
  /// Any other disk has no buffer that the program could name, so the value stays on the host.
  [[nodiscard]] bool is_on_host() const {
    return is_at_distant_home() || (memory >= 0 && std::cmp_less(memory, running->memory_nodes.load()) &&
                                    !running->is_device(static_cast<unsigned>(memory)));
  }
};

struct hold_table {
  std::mutex lock;
  std::multimap<const handle_state*, acquisition*> granted;
};

hold_table& holds() {
  static hold_table& all = *new hold_table;
  return all;
}

/// The acquire may be released, and its node gone, as soon as it is in the table.
void grant(acquisition& wanted) {
  engine& runtime = *running->runtime;
  const auto callback = wanted.callback;
  void* const argument = wanted.argument;
  std::atomic<bool>* const granted = wanted.granted;
  wanted.is_granted = true;
  runtime.accesses_held().add(wanted.listing, *wanted.self, wanted.asker);
  {
    const std::lock_guard held(holds().lock);
    holds().granted.emplace(wanted.handle, &wanted);
  }
  if (granted != nullptr) {
    granted->store(true);
    return runtime.room().news.ring();
  }
  thread_state& me = runtime.mine();
  const bool was_working = me.working.exchange(true, std::memory_order_relaxed);
  if (callback != nullptr) {
    const scoped_flag no_waits(this_thread.inside_runtime);
    const as_current no_task(nullptr);
    const on_lane on_host(nullptr);
    callback(argument);
  }
  me.working.store(was_working, std::memory_order_relaxed);
  me.count_finished(false);
  runtime.room().notice_idle(me);
}

/// Returns true, for an acquire whose turn has come, since it is dropped.
bool drop_acquisition(acquisition& wanted, const failure& why) {
  if (!why.abandons || wanted.granted != nullptr) fatal(why.message);
  running->runtime->mine().count_finished(false);
  return true;
}

bool start_acquisition(engine& runtime, node& self, const failure_ptr& failed_input) {
  auto& wanted = operation_of<acquisition>(self);
  if (wanted.is_withdrawn) return true;
  if (failed_input) return drop_acquisition(wanted, *failed_input);
  data& target = *wanted.handle->target;
  guarded(
      [&] {
        if (wanted.is_on_host()) {
          runtime.values().begin_on_host(self.accesses(), holder::lasting);
          wanted.handle->bind(STARPU_MAIN_RAM, target.host);
          if (wanted.is_at_distant_home() && self.accesses().front().reads())
            copy_distant_home(*wanted.handle, true);
        } else if (self.accesses().front().writes() && target.status.load() == 0) {
          runtime.values().claim_host(target);
        }
      },
      "starpu_data_acquire");
  grant(wanted);
  return false;
}

void borrow_replica(void* closure, void* /*queue*/, const binding* const* bindings) {
  auto& wanted = *static_cast<acquisition*>(closure);
  data& target = *wanted.handle->target;
  wanted.handle->bind(static_cast<unsigned>(wanted.memory), **bindings);
  const std::lock_guard held(target.lock);
  wanted.loan = target.replicas[static_cast<std::size_t>(wanted.memory) - 1].get();
  ++wanted.loan->loans;
}

bool may_end_on_device(node& self) {
  auto& wanted = operation_of<acquisition>(self);
  if (wanted.is_granted) return true;
  if (self.failed) return drop_acquisition(wanted, *running->runtime->failures().failure_of(ref_to(self)));
  grant(wanted);
  return false;
}

constexpr operation_type describe_acquisition(int memory) {
  operation_type type = describe_closure<acquisition>();
  type.only_orders = memory < 0;
  if (memory <= STARPU_MAIN_RAM) {
    type.start = &start_acquisition;
  } else {
    type.bodies[1] = type.bodies[2] = &borrow_replica;
    type.careful = true;
    type.may_finish = &may_end_on_device;
  }
  return type;
}
constexpr operation_type acquire_nowhere = describe_acquisition(-1);
constexpr operation_type acquire_on_host = describe_acquisition(STARPU_MAIN_RAM);
constexpr operation_type acquire_on_device = describe_acquisition(1);

linked_node link_acquisition(session& now, acquisition& wanted, const use& what, const char* function) {
  submission request{label(function, nowhere),
                     wanted.memory < 0 ? &acquire_nowhere : &acquire_on_host,
                     &wanted,
                     {&what, 1},
                     0};
  const auto link = [&](std::uint8_t processors) {
    const linked_node linked = now.runtime->link(request, processors);
    operation_of<acquisition>(linked.self).self = &linked.self;
    // A wait for all tasks covers the callback, but not the release.
    linked.self.uncounted = true;
    return linked;
  };
  if (wanted.memory < 0 || wanted.is_on_host()) return link(0);
  const auto owner =
      std::ranges::find(now.workers, static_cast<unsigned>(wanted.memory), &worker_entry::node);
  if (owner == now.workers.end()) refuse(function, fmt::format("there is no memory node {}", wanted.memory));
  const crew alone = crew_of(now, worker_set().set(static_cast<std::size_t>(owner - now.workers.begin())));
  request.type = &acquire_on_device;
  request.workers.group = alone.members;
  return link(bit(owner->seat.kind));
}

use acquire_use(starpu_data_handle_t handle, int memory, int how, const char* function) {
  const mode wanted = engine_mode(how, function);
  if (wanted > mode::commute) refuse(function, "the mode must be STARPU_R, STARPU_W or STARPU_RW");
  use what = prepare(handle, std::min(wanted, mode::read_write), function);
  // Without a node it reads nothing, so it needs no value.
  if (memory < 0 && what.how == mode::read_write) what.how = mode::write;
  return what;
}

task_ref submit_acquisition(acquisition wanted, int how, const char* function) {
  session& now = current(function);
  const use what = acquire_use(wanted.handle, wanted.memory, how, function);
  return guarded(
      [&] {
        const linked_node linked = link_acquisition(now, wanted, what, function);
        if (wanted.granted == nullptr) now.runtime->mine().count_submitted(false);
        if (what.how != mode::read) write_through(*wanted.handle);
        return ref_of(now.runtime->launch(linked));
      },
      function);
}

void wait_for_grant(task_ref awaited, const std::atomic<bool>& granted, const char* function) {
  const watched_wait watched(running->runtime->stalls(), function, nowhere, awaited);
  running->runtime->wait_until([&] { return granted.load(); });
}

int acquire_and_wait(starpu_data_handle_t handle, int memory, int how, const char* function) {
  require_may_block(function);
  std::atomic<bool> granted{false};
  wait_for_grant(submit_acquisition({handle, memory, nullptr, nullptr, &granted}, how, function), granted,
                 function);
  return 0;
}

/// Another thread may come between the look and the link, so only the link settles who is ahead.
int try_acquisition(starpu_data_handle_t handle, int memory, int how, const char* function) {
  session& now = current(function);
  engine& runtime = *now.runtime;
  use what = acquire_use(handle, memory, how, function);
  const auto is_busy = [&] { return runtime.plans().is_busy(*what.target, what.how != mode::read); };
  // Settling changes views, which a try that fails must leave open.
  if (is_busy()) return -EAGAIN;
  runtime.plans().settle(*what.target, nowhere);
  if (is_busy()) return -EAGAIN;
  require_may_block(function);
  // A pure write gives up the children's values as it is linked, so it could not be withdrawn.
  if (what.how == mode::write && runtime.plans().is_patchy(*what.target))
    return acquire_and_wait(handle, memory, how, function);
  if (what.how == mode::write && has_value(*handle)) what.how = mode::read_write;

  std::atomic<bool> granted{false};
  acquisition wanted{handle, memory, nullptr, nullptr, &granted};
  const linked_node linked = link_acquisition(now, wanted, what, function);
  node& self = linked.self;
  if (linked.hold != 0 && self.blockers.load() != linked.hold) {
    operation_of<acquisition>(self).is_withdrawn = true;
    self.type = &acquire_nowhere;
    self.processors = 0;
    runtime.launch(linked);
    return -EAGAIN;
  }
  if (what.how != mode::read) write_through(*handle);
  wait_for_grant(ref_of(runtime.launch(linked)), granted, function);
  return 0;
}

void end_acquisition(acquisition& held, const failure_ptr& why) {
  engine& runtime = *running->runtime;
  node& self = *held.self;
  const bool writes = self.accesses().front().writes();
  if (held.is_on_host()) {
    if (held.is_at_distant_home() && writes) copy_distant_home(*held.handle, false);
    (void)runtime.values().end_on_host(self.accesses(), holder::lasting);
  } else if (held.loan != nullptr) {
    // Eviction may have sent the host a copy meanwhile.
    if (writes) runtime.values().claim_device(*held.handle->target, static_cast<memory_id>(held.memory));
    --held.loan->loans;
    runtime.device_at(static_cast<memory_id>(held.memory)).wake();
  }
  runtime.accesses_held().remove(held.listing);
  why ? runtime.complete(self, why) : complete_soon(self);
}

int default_node(starpu_data_handle_t handle, const char* function = __builtin_FUNCTION()) {
  return checked(handle, function).device_home ? handle->home : STARPU_MAIN_RAM;
}

}  // namespace

bool has_holds() {
  const std::lock_guard held(holds().lock);
  return !holds().granted.empty();
}

void end_holds(const failure_ptr& why) {
  for (std::unique_lock held(holds().lock); !holds().granted.empty(); held.lock()) {
    acquisition& first = *holds().granted.extract(holds().granted.begin()).mapped();
    held.unlock();
    end_acquisition(first, why);
  }
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_data_acquire(starpu_data_handle_t handle, starpu_data_access_mode mode) {
  return acquire_and_wait(handle, default_node(handle), mode, __func__);
}

int starpu_data_acquire_on_node(starpu_data_handle_t handle, int node, starpu_data_access_mode mode) {
  return acquire_and_wait(handle, node, mode, __func__);
}

int starpu_data_acquire_on_node_try(starpu_data_handle_t handle, int node, starpu_data_access_mode mode) {
  const char* const function = __func__;
  return guarded([&] { return try_acquisition(handle, node, mode, function); });
}

int starpu_data_acquire_try(starpu_data_handle_t handle, starpu_data_access_mode mode) {
  return starpu_data_acquire_on_node_try(handle, default_node(handle), mode);
}

int starpu_data_acquire_on_node_cb(starpu_data_handle_t handle, int node, starpu_data_access_mode mode,
                                   void (*callback)(void*), void* argument) {
  submit_acquisition({handle, node, callback, argument, nullptr}, mode, "starpu_data_acquire_cb");
  return 0;
}

int starpu_data_acquire_cb(starpu_data_handle_t handle, starpu_data_access_mode mode, void (*callback)(void*),
                           void* argument) {
  return starpu_data_acquire_on_node_cb(handle, default_node(handle), mode, callback, argument);
}

int starpu_data_acquire_cb_sequential_consistency(starpu_data_handle_t handle, starpu_data_access_mode mode,
                                                  void (*callback)(void*), void* argument,
                                                  int /*sequential_consistency*/) {
  return starpu_data_acquire_cb(handle, mode, callback, argument);
}

int starpu_data_acquire_on_node_cb_sequential_consistency(starpu_data_handle_t handle, int node,
                                                          starpu_data_access_mode mode,
                                                          void (*callback)(void*), void* argument,
                                                          int /*sequential_consistency*/) {
  return starpu_data_acquire_on_node_cb(handle, node, mode, callback, argument);
}

void starpu_data_release_on_node(starpu_data_handle_t handle, int node) {
  const handle_state& state = checked(handle);
  std::unique_lock held(holds().lock);
  const auto [first, last] = holds().granted.equal_range(&state);
  if (first == last) refuse("starpu_data_release", fmt::format("\"{}\" is not acquired", state.target->name));
  const auto found = std::find_if(first, last, [&](const auto& each) { return each.second->memory == node; });
  acquisition& ending = *holds().granted.extract(found != last ? found : first).mapped();
  held.unlock();
  guarded([&] { end_acquisition(ending, nullptr); });
}

void starpu_data_release(starpu_data_handle_t handle) {
  starpu_data_release_on_node(handle, default_node(handle));
}
