#pragma once

// What other threads send to a device's thread, and the bell on which that thread sleeps.
//
// A sender adds its item under the lock, sets `has_mail_`, and rings if the flag was clear. The device's
// thread takes a ticket from the bell before its last look at the flag, so no mail is left behind a sleeper.

#include <atomic>
#include <vector>

#include "base/sync.hpp"
#include "data/coherence.hpp"

namespace sidus::detail {

struct device_mail {
  node_list tasks;
  std::vector<data*> write_backs;
  std::vector<inflow*> inflows;
  /// Whether the scheduler may have tasks for the device to pull.
  bool may_pull = false;
};

class alignas(cache_line) SIDUS_INTERNAL device_inbox {
 public:
  // Any thread may call these.
  void send(node& task);
  void ask_for_write_back(data& target);
  void expect(inflow& arriving);
  void ask_to_pull();
  void ask_to_stop();

  // Only the device's thread calls these.
  [[nodiscard]] bool has_mail() const { return has_mail_.load(std::memory_order_relaxed); }
  /// Replaces `taken` with all that has arrived. Its vectors are reused.
  void take(device_mail& taken);
  [[nodiscard]] bool is_stopping() const { return stopping_.load(); }
  /// Returns early if there is mail, or the device is to stop.
  void sleep_for(nanoseconds longest);

 private:
  template <class Change>
  void deliver(Change change);

  spin_lock lock_;
  device_mail waiting_;
  std::atomic<bool> has_mail_{false};
  std::atomic<bool> stopping_{false};
  doorbell bell_;
};

}  // namespace sidus::detail
