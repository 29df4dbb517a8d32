#include "device/device_arrays.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include <sidus/error.hpp>

namespace sidus::detail {
namespace {

constexpr std::size_t least_array_bytes = 1024;

}  // namespace

device_arrays::~device_arrays() {
  for (const array& each : arrays_)
    each.is_pinned ? device_.free_pinned(each.buffer) : device_.free(each.buffer);
}

device_arrays::array& device_arrays::take(std::size_t bytes) {
  // Freeing a buffer may wait for the whole device, so one that is too small stays for another array.
  std::size_t found = used_;
  while (found != arrays_.size() && arrays_[found].on_host.size() < bytes) ++found;
  if (found == arrays_.size()) {
    arrays_.reserve(found + 1);
    array fresh{std::vector<std::byte>(std::bit_ceil(std::max(bytes, least_array_bytes)))};
    fresh.buffer = device_.allocate(fresh.on_host.size());
    fresh.is_pinned = fresh.buffer == nullptr && device_.info.flat_memory;
    if (fresh.is_pinned) fresh.buffer = device_.allocate_pinned(fresh.on_host.size());
    if (fresh.buffer == nullptr)
      throw error(fmt::format("{} has no room for a batch's array of {} bytes", device_.info.name, bytes));
    arrays_.push_back(std::move(fresh));
  }
  if (found != used_) std::swap(arrays_[found], arrays_[used_]);
  return arrays_[used_++];
}

void* device_arrays::upload(std::span<const std::byte> bytes) {
  array& taken = take(bytes.size());
  std::byte* source = taken.is_pinned ? static_cast<std::byte*>(taken.buffer) : taken.on_host.data();
  std::ranges::copy(bytes, source);
  if (!taken.is_pinned) queue_->upload({taken.buffer, 0, source, bytes.size(), 1, bytes.size()});
  return taken.buffer;
}

}  // namespace sidus::detail
