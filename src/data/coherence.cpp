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
  target.homebound_is_stale = true;
  target.why_failed = std::move(why_failed);
  target.status.store(holder | (status_of(target) & data::homebound), std::memory_order_release);
}

void set_out(data& target) {
  target.homebound_is_stale = false;
  target.status.store(status_of(target) | data::homebound, std::memory_order_release);
}

std::string no_room(const data& target) {
  return fmt::format("the host has no room for the {} bytes of \"{}\"", target.shape.packed_bytes(),
                     target.name);
}

}  // namespace

void coherence::pin_with(accelerator& pinner, std::size_t limit_bytes) {
  pinned_ = std::make_unique<buffer_pool>(
      buffer_pool::source{[&pinner](std::size_t bytes) { return pinner.allocate_pinned(bytes); },
                          [&pinner](void* memory) { pinner.free_pinned(memory); }, true, limit_bytes});
}

void coherence::adopt(data& fresh, bool is_borrowed, void* borrowed) const {
  fresh.replicas.resize(devices_.size());
  if (!is_borrowed) return;
  fresh.borrowed = true;
  fresh.has_value = true;
  fresh.host.address = borrowed;
  fresh.status.store(data::on_host, std::memory_order_relaxed);
}

void coherence::free_buffers(data& target) {
  const std::lock_guard held(
      target.lock);  // The thread that landed the last write-back may still be in here.
  for (std::size_t index = 0; index != target.replicas.size(); ++index) {
    const std::unique_ptr<replica> copy = std::move(target.replicas[index]);
    if (copy && copy->copy.address != nullptr) devices_[index]->free_buffer(copy->copy.address);
  }
  void* buffer = std::exchange(target.host.address, nullptr);
  if (target.borrowed || buffer == nullptr) return;
  if (target.pinned) {
    pinned_->free(buffer);
  } else {
    host_.free(buffer);
  }
}

bool coherence::allocate_host(data& target) {
  const std::size_t bytes = target.shape.packed_bytes();
  if (target.host.address != nullptr || bytes == 0) return true;
  void* buffer = pinned_ ? pinned_->allocate(bytes) : nullptr;
  target.pinned = buffer != nullptr;
  target.host.address = buffer != nullptr ? buffer : host_.allocate(bytes);
  return target.host.address != nullptr;
}

coherence::gathered coherence::gather(node& task, memory_id memory) {
  // The first pass starts every write-back, so that they overlap, and the second waits for one of them.
  for (node* waiter : {static_cast<node*>(nullptr), &task}) {
    bool complete = true;
    for (const node_access access : task.accesses()) {
      gathered outcome = demand(access, memory, waiter);
      if (outcome.failed_input || (outcome.waiting && waiter != nullptr)) return outcome;
      complete = complete && !outcome.waiting;
    }
    if (complete) break;
  }
  return {};
}

coherence::gathered coherence::demand(node_access access, memory_id memory, node* waiter) {
  data& target = data_of(access);
  const auto satisfied = [&](std::uint32_t status) {
    if (access.reads() && (status & (data::on_host | status_bit(memory))) == 0) return false;
    return !access.writes() || memory != memory_id::host || (status & data::homebound) == 0;
  };
  if (satisfied(target.status.load(std::memory_order_acquire))) return {};

  const std::lock_guard held(target.lock);
  const std::uint32_t status = status_of(target);
  if (satisfied(status)) return {};
  // A failure waits for a stale write-back too: a handle's last access frees the buffers that it is using.
  if ((status & data::homebound) == 0) {
    if ((status & data::failed) != 0) return {.failed_input = target.why_failed};
    if (!allocate_host(target))
      return {.failed_input = failures_.add(located(target.where, no_room(target)))};
    set_out(target);
    devices_[static_cast<std::size_t>(std::countr_zero(status)) - 1]->request_write_back(target);
  }
  if (waiter != nullptr) target.waiting_for_host.push(*waiter);
  return {.waiting = true};
}

void coherence::claim_host(data& target) {
  if (target.status.load(std::memory_order_acquire) == data::on_host) return;
  const std::lock_guard held(target.lock);
  if (!allocate_host(target)) throw error(no_room(target));
  replace_value(target, data::on_host);
}

void coherence::claim_device(data& target, memory_id memory) {
  if (target.status.load(std::memory_order_acquire) == status_bit(memory)) return;
  const std::lock_guard held(target.lock);
  replace_value(target, status_bit(memory));
}

void coherence::add_holder(data& target, memory_id memory) {
  const std::lock_guard held(target.lock);
  target.status.store(status_of(target) | status_bit(memory), std::memory_order_release);
}

void coherence::spoil(data& target, const failure_ptr& why) {
  const std::lock_guard held(target.lock);
  replace_value(target, data::failed, why);
}

failure_ptr coherence::failure_of(data& target) {
  const std::lock_guard held(target.lock);
  return target.why_failed;
}

bool coherence::begin_write_back(data& target) {
  const std::lock_guard held(target.lock);
  if ((status_of(target) & (data::on_host | data::homebound | data::failed)) != 0) return false;
  if (!allocate_host(target)) return false;
  set_out(target);
  return true;
}

bool coherence::write_back_is_stale(data& target) {
  const std::lock_guard held(target.lock);
  return target.homebound_is_stale;
}

node_list coherence::land(data& target, std::string_view problem) {
  const std::lock_guard held(target.lock);
  std::uint32_t status = status_of(target) & ~data::homebound;
  if (!target.homebound_is_stale && problem.empty()) {
    status |= data::on_host;
  } else if (!target.homebound_is_stale) {
    target.why_failed = failures_.add(
        located(target.where, fmt::format("the value of \"{}\" is lost: {}", target.name, problem)));
    status = data::failed;
  }
  target.status.store(status, std::memory_order_release);
  return std::exchange(target.waiting_for_host, {});
}

}  // namespace sidus::detail
