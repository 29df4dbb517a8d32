#include "base/retained_memory.hpp"

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace sidus::detail::retained_memory {
namespace {

struct retention {
  std::size_t count = 0;
  /// Shared by the addresses in a block whose end has been deferred.
  std::shared_ptr<std::function<void()>> free;
};

struct retentions {
  /// Held during a deferred function, which frees its block in the usual way and so asks again.
  std::recursive_mutex lock;
  std::map<std::uintptr_t, retention> by_address;
};

/// Relaxed: the task graph orders a `retain` before the end of its buffer.
constinit std::atomic<bool> has_any{false};

/// Never destroyed, since an array may end during exit.
retentions& table() {
  static retentions* only = [] {
    pthread_atfork(nullptr, nullptr, [] {
      only = new retentions;
      has_any = false;
    });
    return new retentions;
  }();
  return *only;
}

}  // namespace

void retain(const void* address) {
  const exclusion held;
  ++table().by_address[reinterpret_cast<std::uintptr_t>(address)].count;
  has_any.store(true, std::memory_order_relaxed);
}

void release(const void* address) {
  const exclusion held;
  auto& by_address = table().by_address;
  const auto found = by_address.find(reinterpret_cast<std::uintptr_t>(address));
  if (found == by_address.end() || --found->second.count != 0) return;
  const auto free = std::move(found->second.free);
  by_address.erase(found);
  has_any.store(!by_address.empty(), std::memory_order_relaxed);
  if (free.use_count() == 1) (*free)();
}

bool any() { return has_any.load(std::memory_order_relaxed); }

bool defer(const void* block, std::size_t bytes, std::function<void()> free) {
  const exclusion held;
  const auto start = reinterpret_cast<std::uintptr_t>(block);
  const auto first = table().by_address.lower_bound(start);
  const auto last = table().by_address.lower_bound(start + bytes);
  if (first == last) return false;
  const auto shared = std::make_shared<std::function<void()>>(std::move(free));
  for (auto each = first; each != last; ++each) each->second.free = shared;
  return true;
}

exclusion::exclusion() { table().lock.lock(); }

exclusion::~exclusion() { table().lock.unlock(); }

}  // namespace sidus::detail::retained_memory
