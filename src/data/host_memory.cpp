#include "data/host_memory.hpp"

#include <fmt/core.h>

#include <utility>

#include "base/retained_memory.hpp"

namespace sidus::detail {

void host_memory::pin_with(accelerator& pinner, std::size_t limit_bytes) {
  pinned_ = std::make_unique<buffer_pool>(buffer_pool::source{
      [&pinner](std::size_t bytes) { return pinner.allocate_pinned(bytes); },
      [&pinner](void* memory) { pinner.free_pinned(memory); }, true, std::min(limit_bytes, budget().aim)});
}

bool host_memory::allows(std::size_t used, std::size_t more_bytes) const {
  return more_bytes <= most_ - std::min(used, most_);
}

bool host_memory::provide(data& root) {
  if (root.host.address != nullptr) return true;
  const std::size_t bytes = root.bytes();
  std::size_t used = used_.load();
  do {
    if (!allows(used, bytes)) return false;
  } while (!used_.compare_exchange_weak(used, used + bytes));
  root.charged_bytes = bytes;
  trace_change(bytes);
  if (!allocate(root)) {
    free(root);
    return false;
  }
  note_peak(used + bytes);
  return true;
}

void host_memory::charge(data& root) {
  const std::size_t change = root.bytes() - std::exchange(root.charged_bytes, root.bytes());  // It may wrap.
  if (change != 0) charge(change);
}

void host_memory::note_peak(std::size_t used) {
  used += early_bytes_.load();
  for (std::size_t peak = peak_.load(); used > peak && !peak_.compare_exchange_weak(peak, used);) {
  }
}

bool host_memory::allocate(data& root) {
  if (!root.interface->allocate_on_host(root, *this)) return false;
  root.buffers |= data::on_host;
  return true;
}

void host_memory::free(data& root) {
  void* buffer = std::exchange(root.host.address, nullptr);
  root.numa_node.store(-1, std::memory_order_relaxed);
  if (buffer != nullptr) root.interface->free_on_host(root, buffer, *this);
  root.buffers &= ~data::on_host;
  refund(std::exchange(root.charged_bytes, 0));
}

void* host_memory::allocate_array(data& root) {
  void* buffer = pinned_ && !root.scratch ? pinned_->allocate(root.bytes()) : nullptr;
  root.pinned = buffer != nullptr;
  return root.pinned ? buffer : host_.allocate(root.bytes());
}

void host_memory::free_array(data& root, void* buffer) {
  if (root.pinned) return pinned_->free(buffer);
  const auto give_back = [&host = host_, buffer] { host.free(buffer); };
  if (!retained_memory::any() || !retained_memory::defer(buffer, root.bytes(), give_back)) give_back();
}

std::string host_memory::no_room(const data& target) const {
  const data& root = *target.root;
  std::string text = fmt::format("the host has no room for the {} bytes of \"{}\"", root.bytes(), root.name);
  if (!is_strict()) return text;
  return text +
         fmt::format(": {} bytes of its budget of {} are in use; raise host_memory, or set disk_directory",
                     used_.load(), budget().most);
}

}  // namespace sidus::detail
