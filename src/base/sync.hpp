#pragma once

// Spinning, sleeping and the clock.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <utility>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

inline constexpr std::size_t cache_line = 64;

using clock = std::chrono::steady_clock;
using std::chrono::microseconds;
using std::chrono::nanoseconds;

inline void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

/// Starts fetching a line that this thread is about to write.
inline void prefetch_for_write(const void* address) {
#if defined(__x86_64__)
  __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Paces a wait for a few instructions of another thread. It yields in the end, in case that thread is
/// waiting for this core.
class spinner {
 public:
  void pause() {
    if (++turns_ < 64) {
      cpu_relax();
    } else {
      std::this_thread::yield();
    }
  }

 private:
  unsigned turns_ = 0;
};

class spin_lock {
 public:
  [[nodiscard]] bool try_lock() {
    return !held_.load(std::memory_order_relaxed) && !held_.exchange(true, std::memory_order_acquire);
  }
  void lock() {
    if (!held_.exchange(true, std::memory_order_acquire)) return;
    for (spinner spin; !try_lock();) spin.pause();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_{false};
};

/// Lets threads sleep until something happens. A sleeper takes a `ticket`, checks its condition, then sleeps
/// on the ticket; whoever changes the condition then rings. A ring after the ticket was taken is never lost,
/// and costs a system call only if somebody sleeps. Sleeps may end early.
class SIDUS_INTERNAL doorbell {
 public:
  [[nodiscard]] std::uint32_t ticket() const { return rings_.load(); }
  void ring() {
    rings_.fetch_add(1);
    if (sleepers_.load() != 0) wake();
  }
  void sleep(std::uint32_t ticket) { sleep_for(ticket, nanoseconds::max()); }
  void sleep_for(std::uint32_t ticket, nanoseconds limit);

 private:
  void wake();

  // Both are sequentially consistent: either the ringer sees the sleeper, or the kernel sees the new count.
  std::atomic<std::uint32_t> rings_{0};
  std::atomic<std::uint32_t> sleepers_{0};
};

/// Set while the runtimes of this process have more threads than cores between them.
SIDUS_INTERNAL extern std::atomic<bool> cores_are_crowded;

/// One turn of a polling loop. A thread that may share its core offers it to the others.
inline void polling_pause(bool shares_core) {
  if (shares_core || cores_are_crowded.load(std::memory_order_relaxed)) {
    std::this_thread::yield();
  } else {
    cpu_relax();
  }
}

}  // namespace sidus::detail
