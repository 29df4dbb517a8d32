#include "data/pinned_blocks.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

#include "base/sync.hpp"

namespace sidus::detail {

void pinned_blocks::pin_with(accelerator& pinner) {
  const std::lock_guard held(lock_);
  if (pinner_ == nullptr) pinner_ = &pinner;
}

void pinned_blocks::stop() noexcept {
  const std::lock_guard held(lock_);
  for (void* block : pinned_) pinner_->unpin(block);
  pinned_.clear();
  pinner_ = nullptr;
}

void* pinned_blocks::allocate(std::size_t bytes, std::size_t alignment) {
  const std::lock_guard held(lock_);
  // Pinning takes whole pages, which two blocks must not share.
  const std::size_t unit = std::max<std::size_t>(
      alignment, pinner_ != nullptr ? static_cast<std::size_t>(sysconf(_SC_PAGESIZE)) : cache_line);
  const std::size_t whole = (std::max<std::size_t>(bytes, 1) + unit - 1) / unit * unit;
  std::unique_ptr<void, void (*)(void*)> block(whole >= bytes ? std::aligned_alloc(unit, whole) : nullptr,
                                               &std::free);
  if (!block) throw std::bad_alloc();
  if (pinner_ != nullptr) {
    pinned_.insert(block.get());
    if (!pinner_->pin(block.get(), whole)) pinned_.erase(block.get());
  }
  return block.release();
}

void pinned_blocks::free(void* block) noexcept {
  const std::lock_guard held(lock_);
  if (pinned_.erase(block) != 0) pinner_->unpin(block);
  std::free(block);
}

}  // namespace sidus::detail
