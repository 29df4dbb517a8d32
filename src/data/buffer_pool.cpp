#include "data/buffer_pool.hpp"

#include <algorithm>
#include <iterator>

#include "base/diagnostics.hpp"
#include "base/retained_memory.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t least_slab = std::size_t{4} << 20;
constexpr std::size_t most_slab = std::size_t{512} << 20;
constexpr unsigned spared_limit = 256;

}  // namespace

buffer_pool::~buffer_pool() try {
  const retained_memory::exclusion no_late_frees;
  const bool may_be_seen = source_.divisible && retained_memory::any();
  for (const auto& [slab, bytes] : slabs_) {
    if (!may_be_seen || !retained_memory::defer(slab, bytes, std::bind_front(source_.free, slab)))
      source_.free(slab);
  }
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void* buffer_pool::allocate(std::size_t bytes) try {
  bytes = rounded(std::max<std::size_t>(bytes, 1));
  const std::lock_guard held(lock_);
  if (const std::optional<std::size_t> limit = tight_limit_) {
    release_idle_slabs();
    if (held_bytes_ <= *limit && bytes <= *limit - held_bytes_ && add_slab(bytes)) return take(bytes);
  }
  const auto fit = free_.lower_bound({bytes, nullptr});
  const bool found = fit != free_.end() && (source_.divisible || fit->first == bytes);
  return found || grow(bytes) ? take(bytes) : nullptr;
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void buffer_pool::set_tight_limit(std::optional<std::size_t> limit) {
  const std::lock_guard held(lock_);
  tight_limit_ = limit;
}

buffer_pool::usage buffer_pool::used() const {
  const std::lock_guard held(lock_);
  return {ceiling_, live_bytes_, held_bytes_, peak_bytes_};
}

void* buffer_pool::take(std::size_t bytes) {
  const auto fit = free_.lower_bound({bytes, nullptr});
  const auto [size, address] = *fit;
  free_.erase(fit);
  block& taken = blocks_.at(address);
  if (size != bytes) {
    blocks_.emplace(address + bytes, block{size - bytes, taken.slab, false});
    free_.emplace(size - bytes, address + bytes);
  }
  taken.bytes = bytes;
  taken.used = true;
  live_bytes_ += bytes;
  return address;
}

void buffer_pool::free(void* buffer) try {
  // The address of a buffer that is not divisible is a mere token.
  if (retained_memory::any() && source_.divisible) {
    std::unique_lock measuring(lock_);
    const std::size_t bytes = blocks_.at(static_cast<std::byte*>(buffer)).bytes;
    measuring.unlock();
    if (retained_memory::defer(buffer, bytes, [this, buffer] { free(buffer); })) return;
  }
  const std::lock_guard held(lock_);
  const auto freed = blocks_.find(static_cast<std::byte*>(buffer));
  freed->second.used = false;
  live_bytes_ -= freed->second.bytes;
  free_.emplace(freed->second.bytes, freed->first);
  merge_with_next(freed);
  if (freed != blocks_.begin()) merge_with_next(std::prev(freed));
} catch (const std::bad_alloc&) {
  out_of_memory();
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
  const auto room = [this](std::size_t taken) { return ceiling_ - std::min(taken, ceiling_); };
  if (ceiling_ != source_.limit && ++spared_ % spared_limit == 0) ceiling_ = source_.limit;
  // A multiple of the request, since programs tend to ask for many buffers of one size.
  const std::size_t generous =
      std::min(std::clamp(held_bytes_ / 2, least_slab, most_slab), room(held_bytes_)) / bytes * bytes;
  if (source_.divisible && generous > bytes && add_slab(generous)) return true;
  if (bytes <= room(held_bytes_) && add_slab(bytes)) return true;
  if (bytes > room(live_bytes_)) return false;
  release_idle_slabs();
  if (bytes > room(held_bytes_)) return false;
  if (add_slab(bytes)) return true;
  ceiling_ = held_bytes_ + bytes - 1;
  return false;
}

bool buffer_pool::add_slab(std::size_t bytes) {
  void* slab = source_.allocate(bytes);
  if (slab == nullptr) return false;
  slabs_.emplace(slab, bytes);
  held_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, held_bytes_);
  blocks_.emplace(static_cast<std::byte*>(slab), block{bytes, slab, false});
  free_.emplace(bytes, static_cast<std::byte*>(slab));
  return true;
}

void buffer_pool::release_idle_slabs() {
  std::erase_if(free_, [&](const auto& entry) {
    const auto [bytes, address] = entry;
    const auto slab = slabs_.find(address);
    if (slab == slabs_.end() || slab->second != bytes) return false;
    slabs_.erase(slab);
    blocks_.erase(address);
    held_bytes_ -= bytes;
    source_.free(address);
    return true;
  });
}

}  // namespace sidus::detail
