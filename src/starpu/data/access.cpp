#include "starpu/data/access.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "starpu/core/inherited.hpp"
#include "starpu/core/workers.hpp"
#include "starpu/data/disks.hpp"
#include "starpu/data/handle.hpp"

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
  /// It ends as soon as it has the value.
  bool is_brief = false;
  /// For a writer, a reader that comes straight after it. That is withdrawn unless starpu_data_release_to
  /// hands it the hold.
  acquisition* heir = nullptr;
  bool has_inherited = false;
  std::thread::id asker = std::this_thread::get_id();
  held_accesses::entry listing{};
  /// For one without sequential consistency, which takes no place in the order itself.
  std::shared_ptr<void> turn{};

  /// The program's own buffer is on that disk, and is filled from the host's.
  [[nodiscard]] bool is_at_disk_home() const { return handle->lives_on_disk && memory == handle->home; }
  /// Any other disk has no buffer that the program could name, so the value stays on the host.
  [[nodiscard]] bool is_on_host() const {
    return memory >= 0 && std::cmp_less(memory, running->memory_nodes.load()) &&
           !running->is_device(static_cast<unsigned>(memory));
  }
};

struct hold_table {
  std::mutex lock;
  std::multimap<const handle_state*, acquisition*> granted;
};

hold_table& holds() { return process_state<hold_table>(); }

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
  thread_state& me = runtime.threads().mine();
  const bool was_working = me.working.exchange(true, std::memory_order_relaxed);
  if (callback != nullptr) {
    const scoped_flag no_waits(this_thread.inside_runtime);
    const as_current no_task(nullptr);
    const on_stream on_host(nullptr);
    callback(argument);
  }
  me.working.store(was_working, std::memory_order_relaxed);
  me.count_finished(false);
  runtime.room().notice_idle(me);
}

/// Returns true, for an acquire whose turn has come, since it is dropped.
bool drop_acquisition(acquisition& wanted, const failure& why) {
  if (!why.abandons || wanted.granted != nullptr) fatal(why.message);
  running->runtime->threads().mine().count_finished(false);
  return true;
}

bool start_acquisition(node& self, const failure_ptr& failed_input) {
  engine& runtime = *running->runtime;
  auto& wanted = operation_of<acquisition>(self);
  if (wanted.is_withdrawn) return true;
  if (wanted.has_inherited) return false;
  if (failed_input) return drop_acquisition(wanted, *failed_input);
  data& target = *wanted.handle->target;
  guarded(
      [&] {
        if (wanted.is_on_host()) {
          runtime.values().begin_on_host(self.accesses(), holder::lasting);
          wanted.handle->bind(STARPU_MAIN_RAM, target.host);
          if (wanted.is_at_disk_home() && self.accesses().front().reads()) store_on_disk(*wanted.handle);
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
  if (wanted.is_brief) return;
  const std::lock_guard held(target.lock);
  wanted.loan = target.replicas[static_cast<std::size_t>(wanted.memory) - 1].get();
  ++wanted.loan->loans;
}

struct device_acquisition_gate final : node_gate {
  bool may_finish(node& self) const override {
    auto& wanted = operation_of<acquisition>(self);
    if (wanted.is_withdrawn || wanted.is_granted || wanted.is_brief) return true;
    if (self.failed) return drop_acquisition(wanted, *running->runtime->failures().failure_of(ref_to(self)));
    grant(wanted);
    return false;
  }
};
constexpr device_acquisition_gate gate_of_acquisitions;

constexpr operation_type describe_acquisition(int memory) {
  operation_type type = describe_closure<acquisition>();
  type.kind = memory < 0 ? node_kind::event : node_kind::operation;
  if (memory <= STARPU_MAIN_RAM) {
    type.start = &start_acquisition;
  } else {
    type.bodies[1] = type.bodies[2] = &borrow_replica;
    type.gated = true;
    type.gate = &gate_of_acquisitions;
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
    const linked_node linked = now.runtime->submissions().link(request, processors);
    operation_of<acquisition>(linked.self).self = &linked.self;
    // A wait for all tasks covers the callback, but not the release.
    linked.self.uncounted = !wanted.is_brief;
    return linked;
  };
  if (wanted.memory < 0 || wanted.is_on_host()) return link(0);
  const auto owner =
      std::ranges::find(now.workers, static_cast<unsigned>(wanted.memory), &worker_entry::node);
  if (owner == now.workers.end()) refuse(function, fmt::format("there is no memory node {}", wanted.memory));
  const worker_choice alone =
      worker_choice_of(now, worker_set().set(static_cast<std::size_t>(owner - now.workers.begin())));
  request.type = &acquire_on_device;
  request.workers.group = alone.members;
  return link(bit(owner->engine_worker.kind));
}

constexpr const char* heir_name = "starpu_data_release";

/// For a writer that is linked and not launched.
void link_heir(session& now, node& writer) {
  auto& first = operation_of<acquisition>(writer);
  acquisition second{first.handle, STARPU_ACQUIRE_NO_NODE, nullptr, nullptr, nullptr};
  second.is_withdrawn = true;
  const linked_node linked = link_acquisition(now, second, {first.handle->target, mode::read}, heir_name);
  // It has its place in the order. If it still read, a device would send the host a copy for it.
  linked.self.accesses().front() = node_access(first.handle->target, mode{});
  // Another thread's writer may have come between the two.
  current_edges(writer).for_each([&](edge out) {
    if (&out.successor() == &linked.self) first.heir = &operation_of<acquisition>(linked.self);
  });
  now.runtime->flow().launch(linked);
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
        if (wanted.granted == nullptr) now.runtime->threads().mine().count_submitted(false);
        if (what.how != mode::read) {
          link_heir(now, linked.self);
          write_through(*wanted.handle);
        }
        return ref_of(now.runtime->flow().launch(linked));
      },
      function);
}

void wait_for_grant(task_ref awaited, const std::atomic<bool>& granted, const char* function) {
  const watched_wait watched(running->runtime->stalls(), function, nowhere, awaited);
  running->runtime->waits().until([&] { return granted.load(); });
}

int try_acquisition(starpu_data_handle_t handle, int memory, int how, const char* function);

int acquire_and_wait(starpu_data_handle_t handle, int memory, int how, const char* function) {
  if (is_in_kernel_or_callback() &&
      guarded([&] { return try_acquisition(handle, memory, how, function); }, function) == 0)
    return 0;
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
  runtime.plans().settle(*what.target, nowhere, memory == STARPU_MAIN_RAM);
  if (is_busy()) return -EAGAIN;
  // A kernel or a callback can have only what needs no copy.
  const std::uint32_t status = what.target->status.load();
  if (is_in_kernel_or_callback() &&
      (memory > STARPU_MAIN_RAM || runtime.plans().is_patchy(*what.target) ||
       (memory == STARPU_MAIN_RAM && status != 0 && (status & data::on_host) == 0)))
    return -EAGAIN;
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
    self.executed = true;
    self.processors = 0;
    runtime.flow().launch(linked);
    return -EAGAIN;
  }
  if (what.how != mode::read) {
    link_heir(now, self);
    write_through(*handle);
  }
  wait_for_grant(ref_of(runtime.flow().launch(linked)), granted, function);
  return 0;
}

/// What the program has written becomes the handle's value.
void end_writing(acquisition& held) {
  if (!held.self->accesses().front().writes()) return;
  if (held.is_at_disk_home()) load_from_disk(*held.handle);
  if (held.loan == nullptr) return;
  // Eviction may have sent the host a copy meanwhile.
  running->runtime->values().claim_device(*held.handle->target, static_cast<memory_id>(held.memory));
  held.handle->written_on(static_cast<unsigned>(held.memory));
}

void end_acquisition(acquisition& held, const failure_ptr& why) {
  engine& runtime = *running->runtime;
  node& self = *held.self;
  end_writing(held);
  if (held.is_on_host()) {
    (void)runtime.values().end_on_host(self.accesses(), holder::lasting);
  } else if (held.loan != nullptr) {
    --held.loan->loans;
    runtime.workers().device_at(static_cast<memory_id>(held.memory)).wake();
  }
  runtime.accesses_held().remove(held.listing);
  why ? runtime.flow().complete(self, why) : complete_soon(self);
}

/// Ends a writer that is out of the table, and leaves its buffer held by its heir.
void hand_to_heir(acquisition& held) {
  engine& runtime = *running->runtime;
  acquisition& heir = *held.heir;
  end_writing(held);
  heir.self->accesses().front() = node_access(heir.handle->target, mode::read);
  heir.memory = held.memory;
  heir.loan = held.loan;
  heir.is_withdrawn = false;
  heir.is_granted = heir.has_inherited = true;
  runtime.accesses_held().remove(held.listing);
  runtime.accesses_held().add(heir.listing, *heir.self, held.asker);
  // The heir has no other predecessor, so this starts it.
  runtime.flow().complete(*held.self);
  const std::lock_guard listing(holds().lock);
  holds().granted.emplace(heir.handle, &heir);
}

/// The caller has the table's lock.
auto find_hold(const handle_state& handle, int memory) {
  const auto [first, last] = holds().granted.equal_range(&handle);
  if (first == last)
    refuse("starpu_data_release", fmt::format("\"{}\" is not acquired", handle.target->name));
  const auto found =
      std::find_if(first, last, [&](const auto& each) { return each.second->memory == memory; });
  return found != last ? found : first;
}

}  // namespace

int default_node(starpu_data_handle_t handle, const char* function) {
  return checked(handle, function).lives_on_device() ? handle->home : STARPU_MAIN_RAM;
}

unordered_acquire link_unordered_acquire(starpu_data_handle_t handle, int memory, int how,
                                         void (*callback)(void*), void* argument) {
  constexpr const char* function = "starpu_data_acquire_cb";
  session& now = current(function);
  const use what = acquire_use(handle, memory, how, function);
  acquisition wanted{handle, memory, callback, argument, nullptr};
  const linked_node linked = link_acquisition(now, wanted, {what.target, loosened(what.how)}, function);
  now.runtime->threads().mine().count_submitted(false);
  return {linked, what, operation_of<acquisition>(linked.self).turn};
}

void pass_through_node(handle_state& handle, int memory) {
  acquisition wanted{&handle, memory, nullptr, nullptr, nullptr};
  wanted.is_brief = true;
  running->runtime->flow().launch(
      link_acquisition(*running, wanted, {handle.target, mode::read}, "copy to the home"));
}

bool is_heir(node& blocked) { return blocked.name() == heir_name && blocked.type == &acquire_nowhere; }

bool has_holds() {
  const std::lock_guard held(holds().lock);
  return !holds().granted.empty();
}

bool is_held_for_writing(const handle_state& handle) {
  const std::lock_guard held(holds().lock);
  const auto found = holds().granted.find(&handle);
  return found != holds().granted.end() && found->second->self->accesses().front().writes();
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

void starpu_data_release_on_node(starpu_data_handle_t handle, int node) {
  const handle_state& state = checked(handle);
  std::unique_lock held(holds().lock);
  acquisition& ending = *holds().granted.extract(find_hold(state, node)).mapped();
  held.unlock();
  guarded([&] { end_acquisition(ending, nullptr); });
}

void starpu_data_release_to_on_node(starpu_data_handle_t handle, starpu_data_access_mode mode, int node) {
  if (mode == STARPU_NONE || mode == 0) return starpu_data_release_on_node(handle, node);
  const handle_state& state = checked(handle);
  std::unique_lock held(holds().lock);
  const auto found = find_hold(state, node);
  acquisition& hold = *found->second;
  const bool writes = hold.self->accesses().front().writes();
  if (mode > STARPU_RW || (mode != STARPU_R && !writes))
    refuse("starpu_data_release_to", "the mode must be STARPU_NONE, STARPU_R, or the one that was acquired");
  // Without an heir, the hold stays exclusive, which only keeps readers waiting.
  if (mode != STARPU_R || hold.heir == nullptr) return;
  holds().granted.erase(found);
  held.unlock();
  guarded([&] { hand_to_heir(hold); });
}

void starpu_data_release_to(starpu_data_handle_t handle, starpu_data_access_mode mode) {
  starpu_data_release_to_on_node(handle, mode, default_node(handle));
}

void starpu_data_release(starpu_data_handle_t handle) {
  starpu_data_release_on_node(handle, default_node(handle));
}
