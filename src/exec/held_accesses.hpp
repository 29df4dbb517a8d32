#pragma once

#include <mutex>
#include <thread>

#include "diagnose/stall_report.hpp"
#include "graph/ordering.hpp"

namespace sidus::detail {

/// The acquires that have been granted and not ended, for stall reports. Thread-safe.
class held_accesses {
 public:
  /// Lives in the access's node.
  struct entry {
    node* held = nullptr;
    std::thread::id holder{};
    entry* previous = nullptr;
    entry* next = nullptr;
  };

  void add(entry& fresh, node& held, std::thread::id holder = std::this_thread::get_id()) {
    const std::lock_guard listing(lock_);
    fresh = {&held, holder, nullptr, first_};
    if (first_ != nullptr) first_->previous = &fresh;
    first_ = &fresh;
  }
  /// Comes before the node ends.
  void remove(entry& ending) {
    const std::lock_guard listing(lock_);
    (ending.previous != nullptr ? ending.previous->next : first_) = ending.next;
    if (ending.next != nullptr) ending.next->previous = ending.previous;
  }

  [[nodiscard]] bool empty() {
    const std::lock_guard listing(lock_);
    return first_ == nullptr;
  }

  void report_stall(stall_report& report) {
    const std::lock_guard listing(lock_);
    for (const entry* each = first_; each != nullptr; each = each->next) {
      const bool mine = each->holder == std::this_thread::get_id();
      report.cause(ref_to(*each->held), describe_node(*each->held) + " is still held by " +
                                            (mine ? "this thread" : "another thread"));
    }
  }

 private:
  std::mutex lock_;
  entry* first_ = nullptr;
};

}  // namespace sidus::detail
