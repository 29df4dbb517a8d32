#pragma once

// Sorts the tasks that wait for a device into those that could share a batch.
//
// Tasks are *alike* if they have one type, one name, the same extents and allowed streams, and equal captures
// in their batch body. Each such kind has a queue. Only its soonest task is in the device's backlog, where it
// stands for the others; a task without a batch body goes straight there.
//
// While a batch of a kind is in the streams, its queue is *held* until that ends or the next would be full:
// no task of it is in the backlog. Otherwise tasks that become ready one by one would each pay for a launch,
// and fill all the streams with them. A task that is more urgent than that batch is not held, and the device
// takes from held queues when it runs short of work.
//
// Only the device's thread uses this.

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/sync.hpp"
#include "device/task_backlog.hpp"

namespace sidus::detail {

/// The waiting tasks of one kind, and what their batches have shown.
class batch_queue {
 public:
  /// How many tasks a batch may have, if it is not to keep urgent tasks waiting.
  [[nodiscard]] std::size_t limit() const { return limit_; }
  /// How long each task of a batch should take.
  [[nodiscard]] float task_ns() const { return task_ns_; }
  void learn(std::size_t tasks, nanoseconds took);

 private:
  friend class batch_queues;
  struct entry {
    turn order;
    node* task;
    /// The heap has the soonest on top.
    bool operator<(const entry& other) const {
      // A heap's comparisons cannot be predicted, so this has no branch.
      const int is_later = order.sequence > other.order.sequence ? 1 : 0;
      return std::int64_t{order.priority} - is_later < other.order.priority;
    }
  };

  /// The task that is in the backlog. Null if the queue is empty, open or held.
  entry front_{};
  std::vector<entry> rest_;
  bool is_open_ = false;
  bool is_held_ = false;
  /// How many of its batches have begun and not ended.
  int batches_ = 0;
  /// That of the last one's leader.
  int priority_ = 0;
  std::size_t limit_ = 1;
  float task_ns_ = 0;
};

class batch_queues {
 public:
  batch_queues(processor kind, task_backlog& backlog) : kind_(kind), backlog_(backlog) {}

  [[nodiscard]] bool has_batch_body(const node& task) const {
    return task.type->batches[static_cast<std::size_t>(kind_)] != nullptr;
  }
  void push(node& task) { has_batch_body(task) ? push_alike(task) : backlog_.push(task); }
  /// Takes the first task of the backlog, where the next of its kind then stands for the rest.
  [[nodiscard]] node& pop() {
    node& task = backlog_.pop();
    if (has_batch_body(task)) replace_front(task);
    return task;
  }

  /// Returns the queue of the batch's leader, which lasts at least until `end_batch`.
  [[nodiscard]] batch_queue& begin_batch(node& leader);
  void end_batch(batch_queue& queue);
  /// Puts the first task of the longest held queue in the backlog. Returns whether any was held.
  bool release_held();
  [[nodiscard]] bool holds_any() const { return !held_.empty(); }

  /// Between `open` and `close`, no task of the queue is in the backlog, and `take` gives them in their
  /// order.
  void open(batch_queue& queue);
  /// Null when none is left.
  [[nodiscard]] static node* take(batch_queue& queue);
  static void put_back(batch_queue& queue, node& task);
  void close(batch_queue& queue);

 private:
  [[nodiscard]] batch_queue& queue_of(node& task);
  void push_alike(node& task);
  /// For a queue without a front: holds it, or gives it one.
  void offer(batch_queue& queue);
  void replace_front(node& popped);
  void set_front(batch_queue& queue, node& task);
  /// Moves the front from the backlog to the rest.
  void withdraw_front(batch_queue& queue);
  /// The bytes that tell the task's kind. They last until the next call.
  [[nodiscard]] std::string_view describe(node& task);
  void forget_idle_queues();

  const processor kind_;
  task_backlog& backlog_;
  std::unordered_map<std::string, batch_queue> queues_;
  std::unordered_map<const node*, batch_queue*> fronts_;
  std::vector<batch_queue*> held_;
  /// These keep their memory from one task to the next.
  std::string scratch_;
  std::string key_;
  /// Like tasks tend to come in a row.
  std::pair<const std::string, batch_queue>* last_ = nullptr;
  std::size_t forget_at_ = 0;
};

}  // namespace sidus::detail
