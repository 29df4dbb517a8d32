#include "transport/copy_threads.hpp"

#include <algorithm>

#include "machine/binding.hpp"

namespace sidus::detail {
namespace {

/// A value has no more chunks under way.
constexpr int most_copy_threads = 4;

}  // namespace

copy_threads::~copy_threads() {
  {
    const std::lock_guard held(lock_);
    is_stopping_ = true;
  }
  has_news_.notify_all();
  for (runtime_thread& each : threads_) each.join();
}

void copy_threads::start(job& added, std::function<void()> copy) {
  if (threads_.empty() && !add_thread()) return copy();
  added.copy_ = std::move(copy);
  std::unique_lock held(lock_);
  waiting_.push_back(&added);
  added.is_over_.store(false, std::memory_order_relaxed);
  const bool are_all_taken = waiting_.size() + copying_ > threads_.size();
  held.unlock();
  has_news_.notify_one();
  if (are_all_taken && std::ssize(threads_) < std::min(runtime_.plan().own_cores, most_copy_threads))
    (void)add_thread();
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
    job& taken = *waiting_.front();
    waiting_.pop_front();
    ++copying_;
    held.unlock();
    taken.copy_();
    held.lock();
    --copying_;
    taken.is_over_.store(true, std::memory_order_release);
    held.unlock();
    runtime_.polled().hurry();
    held.lock();
  }
}

}  // namespace sidus::detail
