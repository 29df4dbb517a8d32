#include "sched/watchdog.hpp"

#include <algorithm>

#include <sidus/error.hpp>

#include "base/diagnostics.hpp"
#include "machine/binding.hpp"

namespace sidus::detail {

watchdog::check::check(watchdog& owner, function periodic) : owner_(owner), call_(std::move(periodic)) {
  const std::lock_guard held(owner_.lock_);
  owner_.checks_.push_back(this);
}

watchdog::check::~check() {
  std::unique_lock held(owner_.lock_);
  std::erase(owner_.checks_, this);
  owner_.call_ended_.wait(held, [this] { return owner_.being_called_ != this; });
}

bool watchdog::check::wake(nanoseconds delay) {
  const std::lock_guard held(owner_.lock_);
  if (owner_.stopping_) return false;
  try {
    if (!owner_.thread_.joinable()) owner_.thread_ = runtime_thread([&owner = owner_] { owner.run(); });
  } catch (const error&) {
    return false;
  }
  if (const clock::time_point wanted = clock::now() + delay; wanted < due_) {
    due_ = wanted;
    owner_.woken_.notify_one();
  }
  return true;
}

void watchdog::stop() {
  {
    const std::lock_guard held(lock_);
    if (std::exchange(stopping_, true)) return;
  }
  woken_.notify_one();
  thread_.join();
}

void watchdog::run() try {
  become_runtime_thread("sidus-watchdog", {});
  for (std::unique_lock held(lock_); !stopping_;) {
    const auto first = std::ranges::min_element(checks_, {}, &check::due_);
    const clock::time_point due = first != checks_.end() ? (*first)->due_ : never;
    if (due == never) {
      woken_.wait(held);
    } else if (due > clock::now()) {
      woken_.wait_until(held, due);
    } else {
      check& next = **first;
      next.due_ = never;
      being_called_ = &next;
      held.unlock();
      const std::optional<nanoseconds> delay = next.call_();
      held.lock();
      if (delay) next.due_ = std::min(next.due_, clock::now() + *delay);
      being_called_ = nullptr;
      call_ended_.notify_all();
    }
  }
} catch (const std::bad_alloc&) {
  out_of_memory();
}

}  // namespace sidus::detail
