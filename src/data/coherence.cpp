#include "data/coherence.hpp"

#include <fmt/core.h>

#include <bit>
#include <utility>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

std::uint32_t status_of(const data& target) { return target.status.load(std::memory_order_relaxed); }

/// Gives the handle a new value, held as `holder` says. The caller has its lock.
void replace_value(data& target, std::uint32_t holder, failure_ptr why_failed = nullptr) {
  target.write_back_is_stale = true;
  target.why_failed = std::move(why_failed);
  target.why_stranded = nullptr;
  target.status.store(holder | (status_of(target) & data::writing_back), std::memory_order_release);
}

/// Whether Sidus need allocate nothing for a root.
bool needs_no_buffer(const data& root) { return root.paging || root.has_host_buffer(); }

void set_out(data& target) {
  target.write_back_is_stale = false;
  target.arrived_bytes.store(0, std::memory_order_relaxed);
  target.status.store(status_of(target) | data::writing_back, std::memory_order_release);
}

}  // namespace

/// Drops a root's lock for a scope, during which its host buffer is this thread's.
class coherence::buffer_change {
 public:
  buffer_change(coherence& owner, data& root, guard& held) : owner_(owner), root_(root), held_(held) {
    root.buffer_is_changing = true;
    held.unlock();
  }
  ~buffer_change() {
    held_.lock();
    root_.buffer_is_changing = false;
    owner_.buffer_changed_.notify_all();
  }
  buffer_change(const buffer_change&) = delete;
  buffer_change& operator=(const buffer_change&) = delete;

 private:
  coherence& owner_;
  data& root_;
  guard& held_;
};

void coherence::adopt(data& fresh) {
  fresh.replicas.resize(devices_.size());
  if (fresh.borrowed) {
    fresh.has_value = true;
    fresh.status.store(data::on_host, std::memory_order_relaxed);
    measure(fresh);
  } else if (can_be_paged(fresh)) {
    fresh.paging = std::make_shared<page>();
    fresh.slow_path = true;
  }
  if (fresh.home == memory_id::host) return;
  borrow_buffer(fresh, fresh.home);
  fresh.replicas[static_cast<std::size_t>(fresh.home) - 1]->copy.address =
      reinterpret_cast<void*>(fresh.borrowed_at);
  start_from_home(fresh, fresh.home);
  outdated_.add(fresh);
}

bool coherence::can_be_paged(const data& target) const {
  if (target.swaps_to_home) return true;
  return has_swap_space_ && !target.borrowed && target.root == &target &&
         (target.interface->can_pack(target) || target.interface->swaps_to(target) != swap_target::none);
}

void coherence::start_paging(data& root) {
  if (root.paging || !can_be_paged(root)) return;
  {
    const std::lock_guard held(root.lock);
    if ((status_of(root) & data::writing_back) != 0 || root.buffer_is_changing) return;
    root.paging = std::make_shared<page>();
    root.slow_path = true;
  }
  paged()->enlist(root);
}

void coherence::borrow_buffer(data& target, memory_id memory) {
  if (memory == memory_id::host) {
    if (target.paging) paged()->forget(target);
    const std::lock_guard held(target.lock);
    target.paging = nullptr;
    target.swaps_to_home = false;
    target.borrowed = true;
    target.host.address = &target;
    return;
  }
  replica& copy = *(target.replicas[static_cast<std::size_t>(memory) - 1] = std::make_unique<replica>());
  copy.of = &target;
  copy.bytes = target.bytes();
  copy.copy = {&target, target.shape.extents(), target.shape.strides()};
  const std::lock_guard held(target.lock);
  target.borrowed_on |= status_bit(memory);
}

void coherence::start_from_home(data& fresh, memory_id memory) {
  fresh.has_value = true;
  fresh.origin = memory;
  fresh.status.store(status_bit(memory), std::memory_order_relaxed);
  if (memory == memory_id::host) fresh.paging->swapped_out = true;
}

void coherence::evict_from_host(data& root) {
  guard held(root.lock);
  buffer_changed_.wait(held, [&] { return !root.buffer_is_changing; });
  const std::uint32_t status = status_of(root);
  if ((status & (data::writing_back | data::stranded | data::failed)) != 0 || status == data::on_host) return;
  if (const std::uint32_t elsewhere = status & ~data::on_host; elsewhere != 0 && elsewhere != status)
    root.origin = static_cast<memory_id>(std::countr_zero(elsewhere));
  root.status.store(status & ~data::on_host, std::memory_order_release);
  const buffer_change freeing(*this, root, held);
  host_.free(root);
}

void coherence::free_buffers(data& target) {
  forget(target);  // Its lock also waits for the thread that landed the last write-back.
  for (std::uint32_t memory = data::on_host; device_memory * device : devices_) {
    memory <<= 1;
    if ((target.borrowed_on & memory) == 0) device->drop(target);
  }
  if (target.paging) {
    paged()->forget(target);
  } else if (!target.borrowed && target.root == &target) {
    host_.free(target);
  }
}

bool coherence::reserve_host(data& root) {
  guard held(root.lock);
  if (const allocation outcome = allocate_under_lock(root); outcome != allocation::look_again)
    return outcome == allocation::done;
  buffer_changed_.wait(held, [&] { return !root.buffer_is_changing; });
  if (needs_no_buffer(root)) return true;
  const buffer_change allocating(*this, root, held);
  if (paged() != nullptr) paged()->shed(root.bytes());
  return host_.provide(root);
}

coherence::allocation coherence::allocate_under_lock(data& root) {
  if (root.buffer_is_changing) return allocation::look_again;
  if (needs_no_buffer(root)) return allocation::done;
  if (allocating_calls_program(root)) return allocation::look_again;
  return host_.provide(root) ? allocation::done : allocation::no_room;
}

coherence::allocation coherence::allocate_host(data& target, guard& held) {
  data& root = *target.root;
  const bool is_child = &root != &target;
  if (is_child && (root.paging || target.host.address != nullptr)) return allocation::done;
  {
    const guard root_held = is_child ? guard(root.lock) : guard();
    const allocation outcome = allocate_under_lock(root);
    if (is_child && outcome == allocation::done) target.host.address = root.host_bytes() + target.offset;
    if (outcome != allocation::look_again) return outcome;
  }
  held.unlock();
  const bool has_room = reserve_host(root);
  held.lock();
  return has_room ? allocation::look_again : allocation::no_room;
}

coherence::gathered coherence::gather(node& task, memory_id memory) {
  // The first pass starts every write-back, so that they overlap, and the second waits for the last of them.
  const std::span<node_access> accesses = task.accesses();
  gathered whole;
  for (node* waiter : {static_cast<node*>(nullptr), &task}) {
    whole = {};
    for (std::size_t step = 0; step != accesses.size(); ++step) {
      gathered outcome = demand(accesses[waiter == nullptr ? step : accesses.size() - 1 - step], memory,
                                waiter, task.is(node_kind::hint));
      if (outcome.waiting && waiter != nullptr) return outcome;
      whole.waiting = whole.waiting || outcome.waiting;
      if (!whole.failed_input) whole.failed_input = std::move(outcome.failed_input);
    }
    if (!whole.waiting) break;
  }
  return whole;
}

coherence::gathered coherence::demand(node_access access, memory_id memory, node* waiter, bool for_hint) {
  data& target = data_of(access);
  const bool needs_buffer = access.writes() && memory == memory_id::host;
  if (!access.reads() && !needs_buffer) return {};
  // A host that holds the value has no write-back on its way.
  const auto satisfied = [&](std::uint32_t status) {
    return (status & (data::on_host | status_bit(memory))) != 0;
  };
  if (satisfied(target.status.load(std::memory_order_acquire))) return {};

  guard held(target.lock);
  const std::uint32_t status = status_of(target);
  if (satisfied(status) || (status == 0 && target.started_by != nullptr && access.reduces())) return {};
  const bool at_origin = (status & status_bit(target.origin)) != 0;
  if (at_origin && memory != memory_id::host && !target.interface->manages_devices &&
      device_at(memory).reaches(target.origin) && !device_at(target.origin).has_failed()) {
    return {};
  }
  // A failure waits for a stale write-back too: a handle's last access frees the buffers that it is using.
  if ((status & data::writing_back) == 0) {
    if (!access.reads()) {
      target.status.store(status & data::failed, std::memory_order_release);
      return {};
    }
    if ((status & data::failed) != 0) return {.failed_input = target.why_failed};
    if (target.why_stranded) return {.failed_input = target.why_stranded};
    if (!at_origin)
      fatal(located(target.where, fmt::format("no memory holds the value of \"{}\"", target.name)));
    const allocation buffer = allocate_host(target, held);
    if (buffer == allocation::look_again) {
      held.unlock();
      return demand(access, memory, waiter, for_hint);
    }
    if (buffer == allocation::no_room) {
      std::string text = located(target.where, host_.no_room(target));
      return {.failed_input = for_hint ? std::make_shared<failure>(std::move(text), nullptr)
                                       : failures_.add(std::move(text))};
    }
    set_out(target);
    device_at(target.origin).request_write_back(target);
  }
  if (waiter != nullptr) target.waiting_for_host.push(*waiter);
  return {.waiting = true};
}

coherence::homecoming coherence::follow_home(data& target) {
  const auto [waiting, failed_input] = demand({&target, mode::read}, memory_id::host, nullptr, false);
  if (!waiting) return {true, target.bytes(), failed_input};
  const std::lock_guard held(target.lock);
  return {false, target.write_back_is_stale ? 0 : target.arrived_bytes.load(std::memory_order_acquire)};
}

memory_id coherence::likely_reader(data& target) const {
  const std::uint8_t kinds = devices_.empty() ? 0 : target.future.look().processors;
  if (target.origin != memory_id::host && (kinds & bit(device_at(target.origin).kind())) != 0)
    return target.origin;
  for (std::size_t index = 0; index != devices_.size() && (kinds & bit(processor::cpu)) == 0; ++index) {
    if ((kinds & bit(devices_[index]->kind())) != 0) return static_cast<memory_id>(index + 1);
  }
  return memory_id::host;
}

void coherence::begin_on_host(std::span<const node_access> accesses, holder who) {
  hold(accesses, who);
  try {
    for (const node_access access : accesses) {
      if (access.writes()) claim_host(data_of(access));
    }
  } catch (...) {
    let_go(accesses, who);
    throw;
  }
}

std::exception_ptr coherence::end_on_host(std::span<const node_access> accesses, holder who) noexcept {
  std::exception_ptr thrown;
  try {
    for (const node_access access : accesses) {
      if (access.writes()) measure(data_of(access));
    }
  } catch (...) {
    thrown = std::current_exception();
  }
  let_go(accesses, who);
  return thrown;
}

void coherence::measure(data& target) {
  if (target.object == nullptr) return;
  target.object_bytes.store(target.object->size(target.host.address), std::memory_order_relaxed);
  if (!target.borrowed) host_.charge(target);
}

void coherence::forget(data& target) {
  if (target.paging) paged()->outdate(target);
  const std::lock_guard held(target.lock);
  replace_value(target, 0);
}

bool coherence::try_forget(data& target) {
  const std::lock_guard held(target.lock);
  if ((status_of(target) & data::writing_back) != 0) return false;
  replace_value(target, 0);
  return true;
}

bool coherence::give_up(data& target, node* waiter) {
  const std::lock_guard held(target.lock);
  const bool is_free = (status_of(target) & data::writing_back) == 0;
  if (is_free) replace_value(target, status_of(target) & data::on_host);
  if (!is_free && waiter != nullptr) target.waiting_for_host.push(*waiter);
  return is_free;
}

void coherence::note_on_host(data& target) {
  guard held(target.lock);
  if (allocate_host(target, held) == allocation::done)
    target.status.store(status_of(target) | data::on_host, std::memory_order_release);
}

void coherence::demote(data& target) {
  if (target.paging) paged()->demote(target);
}

void coherence::claim_host(data& target) {
  if (target.status.load(std::memory_order_acquire) == data::on_host) return;
  guard held(target.lock);
  allocation buffer = allocation::look_again;
  while (buffer == allocation::look_again) buffer = allocate_host(target, held);
  if (buffer == allocation::no_room) throw error(host_.no_room(target));
  replace_value(target, data::on_host);
}

void coherence::claim_device(data& target, memory_id memory) {
  if (target.status.load(std::memory_order_acquire) == status_bit(memory)) return;
  {
    const std::lock_guard held(target.lock);
    target.origin = memory;
    replace_value(target, status_bit(memory));
  }
  if (target.paging) paged()->outdate(target);
  outdated_.add(target);
}

std::pair<memory_id, replica*> coherence::borrow(data& target) {
  const std::lock_guard held(target.lock);
  if ((status_of(target) & data::on_host) != 0) return {memory_id::host, nullptr};
  replica& source = *target.replicas[static_cast<std::size_t>(target.origin) - 1];
  ++source.loans;
  return {target.origin, &source};
}

void coherence::add_holder(data& target, memory_id memory) {
  const std::lock_guard held(target.lock);
  target.status.store(status_of(target) | status_bit(memory), std::memory_order_release);
}

void coherence::mark_failed(data& target, const failure_ptr& why) {
  const std::lock_guard held(target.lock);
  replace_value(target, data::failed, why);
}

void coherence::defer_failure(data& target, const failure_ptr& why) {
  const std::lock_guard held(target.lock);
  if (!target.deferred_failure) target.deferred_failure = why;
}

void coherence::apply_deferred_failure(data& target) {
  const std::lock_guard held(target.lock);
  if (target.deferred_failure)
    replace_value(target, data::failed, std::exchange(target.deferred_failure, {}));
}

failure_ptr coherence::failure_of(data& target) {
  const std::lock_guard held(target.lock);
  return target.why_failed;
}

bool coherence::begin_write_back(data& target) {
  if (target.is_sent_from_device.load(std::memory_order_relaxed)) return false;
  guard held(target.lock);
  for (allocation buffer = allocation::look_again; buffer != allocation::done;) {
    if ((status_of(target) & (data::on_host | data::writing_back | data::failed)) != 0 || target.why_stranded)
      return false;
    buffer = allocate_host(target, held);
    if (buffer == allocation::no_room) return false;
  }
  set_out(target);
  return true;
}

coherence::eviction coherence::evict(replica& copy, memory_id memory, bool may_drop, bool needed) {
  data& target = *copy.of;
  guard held(target.lock);
  const std::uint32_t status = status_of(target);
  if ((target.borrowed_on & status_bit(memory)) != 0) return eviction::impossible;
  if ((status & data::writing_back) != 0) return eviction::not_yet;
  if ((status & (data::on_host | status_bit(memory))) == status_bit(memory) && target.origin == memory &&
      !target.scratch) {
    // Room that a strict budget gives away here never comes back.
    if (!needed && host_.is_strict() && !needs_no_buffer(*target.root)) return eviction::not_yet;
    const allocation buffer = target.why_stranded ? allocation::no_room : allocate_host(target, held);
    if (buffer == allocation::no_room) return eviction::impossible;
    if (buffer == allocation::look_again) {
      held.unlock();
      return evict(copy, memory, may_drop, needed);
    }
    set_out(target);
    return eviction::must_write_back;
  }
  if (!may_drop || copy.loans.load() != 0) return eviction::not_yet;
  target.status.store(status & ~status_bit(memory), std::memory_order_release);
  return eviction::done;
}

bool coherence::write_back_is_stale(data& target) {
  const std::lock_guard held(target.lock);
  return target.write_back_is_stale;
}

node_list coherence::complete_write_back(data& target, std::string_view problem, bool is_lost) {
  const std::lock_guard held(target.lock);
  std::uint32_t status = status_of(target) & ~data::writing_back;
  if (!target.write_back_is_stale && problem.empty()) {
    status |= data::on_host;
  } else if (!target.write_back_is_stale && !is_lost) {
    status |= data::stranded;
    target.why_stranded = std::make_shared<failure>(
        located(target.where,
                fmt::format("the value of \"{}\" cannot come to the host: {}", target.name, problem)),
        nullptr);
  } else if (!target.write_back_is_stale) {
    target.why_failed = failures_.add(
        located(target.where, fmt::format("the value of \"{}\" is lost: {}", target.name, problem)));
    status = data::failed;
  }
  target.status.store(status, std::memory_order_release);
  return std::exchange(target.waiting_for_host, {});
}

}  // namespace sidus::detail
