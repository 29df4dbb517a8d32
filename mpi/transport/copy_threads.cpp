#include "transport/copy_threads.hpp"

#include <algorithm>

#include "machine/binding.hpp"

namespace sidus::detail {
namespace {

/// More would contend in the kernel, which pins the pages that they read.
constexpr int most_copy_threads = 4;
constexpr std::size_t slice_bytes = std::size_t{128} << 10;
constexpr int slices_between_polls = 8;

/// Those that neither a task nor the poller has.
int idle_cores(engine& runtime) {
  int idle = runtime.plan().own_cores - 1;
  for (const thread_state* each = runtime.threads().first(); each != nullptr; each = each->next)
    idle -= each->working.load(std::memory_order_relaxed) ? 1 : 0;
  return idle;
}

}  // namespace

copy_threads::~copy_threads() {
  {
    const std::lock_guard held(lock_);
    is_stopping_ = true;
  }
  has_news_.notify_all();
  for (runtime_thread& each : threads_) each.join();
}

void copy_threads::start(job& added, std::size_t bytes, slice_function copy) {
  const auto wanted =
      std::min(static_cast<std::size_t>(std::clamp(idle_cores(runtime_), 1, most_copy_threads)),
               (bytes + slice_bytes - 1) / slice_bytes);
  while (runtime_.plan().own_cores > 1 && threads_.size() < wanted && add_thread()) {
  }
  added.copiers_ = this;
  added.copy_ = std::move(copy);
  added.bytes_ = bytes;
  {
    const std::lock_guard held(lock_);
    waiting_.push_back(&added);
    added.is_over_.store(false, std::memory_order_relaxed);
  }
  for (std::size_t woken = 0; woken != wanted; ++woken) has_news_.notify_one();
}

void copy_threads::stand_in() {
  if (!threads_.empty()) return;
  std::unique_lock held(lock_);
  for (int slices = 0; slices != slices_between_polls && !waiting_.empty(); ++slices) {
    if (copy_slice(held)) return;
  }
}

bool copy_threads::add_thread() try {
  threads_.reserve(most_copy_threads);
  threads_.emplace_back([this] { serve(); });
  return true;
} catch (const error&) {
  return false;
}

void copy_threads::serve() {
  // It would otherwise inherit the one core of the worker that started it.
  const core_plan& plan = runtime_.plan();
  become_runtime_thread("sidus-copy", plan.own_cpus.empty() ? cpus_of_cores(plan.mask) : plan.own_cpus);
  std::unique_lock held(lock_);
  for (;;) {
    has_news_.wait(held, [&] { return is_stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    if (!copy_slice(held)) continue;
    held.unlock();
    runtime_.polled().hurry();
    held.lock();
  }
}

bool copy_threads::copy_slice(std::unique_lock<std::mutex>& held) {
  job& taken = *waiting_.front();
  const std::size_t offset = taken.taken_bytes_;
  const std::size_t bytes = std::min(slice_bytes, taken.bytes_ - offset);
  taken.taken_bytes_ += bytes;
  if (taken.taken_bytes_ == taken.bytes_) waiting_.pop_front();
  held.unlock();
  taken.copy_(offset, bytes);
  held.lock();
  taken.copied_bytes_ += bytes;
  if (taken.copied_bytes_ != taken.bytes_) return false;
  taken.is_over_.store(true, std::memory_order_release);
  return true;
}

}  // namespace sidus::detail
