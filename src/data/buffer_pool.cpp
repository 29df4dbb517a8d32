#include "data/buffer_pool.hpp"

#include <algorithm>
#include <iterator>

namespace sidus::detail {
namespace {

constexpr std::size_t least_slab = std::size_t{4} << 20;
constexpr std::size_t most_slab = std::size_t{512} << 20;

}  // namespace

buffer_pool::~buffer_pool() {
  for (const auto& [slab, bytes] : slabs_) source_.free(slab);
}

void* buffer_pool::allocate(std::size_t bytes) {
  bytes = rounded(std::max<std::size_t>(bytes, 1));
  const std::lock_guard held(lock_);
  auto fit = free_.lower_bound({bytes, nullptr});
  if (fit == free_.end() || (!source_.divisible && fit->first != bytes)) {
    if (!grow(bytes)) return nullptr;
    fit = free_.lower_bound({bytes, nullptr});
  }
  const auto [size, address] = *fit;
  free_.erase(fit);
  block& taken = blocks_.at(address);
  if (size != bytes) {
    blocks_.emplace(address + bytes, block{size - bytes, taken.slab, false});
    free_.emplace(size - bytes, address + bytes);
  }
  taken.bytes = bytes;
  taken.used = true;
  return address;
}

void buffer_pool::free(void* buffer) {
  const std::lock_guard held(lock_);
  const auto freed = blocks_.find(static_cast<std::byte*>(buffer));
  freed->second.used = false;
  free_.emplace(freed->second.bytes, freed->first);
  merge_with_next(freed);
  if (freed != blocks_.begin()) merge_with_next(std::prev(freed));
}

void buffer_pool::merge_with_next(block_map::iterator left) {
  const auto right = std::next(left);
  if (right == blocks_.end() || left->second.used || right->second.used ||
      left->second.slab != right->second.slab) {
    return;
  }
  free_.erase({left->second.bytes, left->first});
  free_.erase({right->second.bytes, right->first});
  left->second.bytes += right->second.bytes;
  blocks_.erase(right);
  free_.emplace(left->second.bytes, left->first);
}

bool buffer_pool::grow(std::size_t bytes) {
  // A multiple of the request, since programs tend to ask for many buffers of one size.
  const std::size_t generous = std::clamp(held_bytes_ / 2, least_slab, most_slab) / bytes * bytes;
  if (source_.divisible && generous > bytes && add_slab(generous)) return true;
  if (add_slab(bytes)) return true;
  release_idle_slabs();
  return add_slab(bytes);
}

bool buffer_pool::add_slab(std::size_t bytes) {
  void* slab = bytes <= source_.limit - held_bytes_ ? source_.allocate(bytes) : nullptr;
  if (slab == nullptr) return false;
  slabs_.emplace(slab, bytes);
  held_bytes_ += bytes;
  blocks_.emplace(static_cast<std::byte*>(slab), block{bytes, slab, false});
  free_.emplace(bytes, static_cast<std::byte*>(slab));
  return true;
}

void buffer_pool::release_idle_slabs() {
  std::erase_if(slabs_, [&](const auto& entry) {
    const auto [slab, bytes] = entry;
    if (free_.erase({bytes, static_cast<std::byte*>(slab)}) == 0) return false;
    blocks_.erase(static_cast<std::byte*>(slab));
    held_bytes_ -= bytes;
    source_.free(slab);
    return true;
  });
}

}  // namespace sidus::detail
