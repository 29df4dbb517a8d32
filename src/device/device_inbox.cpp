#include "device/device_inbox.hpp"

#include <mutex>
#include <utility>

#include "base/diagnostics.hpp"

namespace sidus::detail {

template <class Change>
void device_inbox::deliver(Change change) {
  {
    const std::lock_guard held(lock_);
    change();
  }
  if (!has_mail_.exchange(true)) bell_.ring();
}

void device_inbox::send(node& task) {
  deliver([&] { waiting_.tasks.push(task); });
}

void device_inbox::ask_for_write_back(data& target) try {
  deliver([&] { waiting_.write_backs.push_back(&target); });
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void device_inbox::expect(inflow& arriving) {
  deliver([&] { waiting_.inflows.push_back(&arriving); });
}

void device_inbox::ask_to_pull() {
  deliver([&] { waiting_.may_pull = true; });
}

void device_inbox::ask_to_stop() {
  stopping_.store(true);
  bell_.ring();
}

void device_inbox::take(device_mail& taken) {
  taken.write_backs.clear();
  taken.inflows.clear();
  has_mail_.store(false);  // A sender whose item is missed below takes the lock later, and sets this again.
  const std::lock_guard held(lock_);
  taken.tasks = std::exchange(waiting_.tasks, {});
  taken.may_pull = std::exchange(waiting_.may_pull, false);
  if (!waiting_.write_backs.empty()) taken.write_backs.swap(waiting_.write_backs);
  if (!waiting_.inflows.empty()) taken.inflows.swap(waiting_.inflows);
}

void device_inbox::sleep_for(nanoseconds longest) {
  const std::uint32_t ticket = bell_.ticket();
  if (has_mail_.load() || stopping_.load()) return;
  bell_.sleep_for(ticket, longest);
}

}  // namespace sidus::detail
