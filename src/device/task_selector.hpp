#pragma once

// Chooses the task that a device issues next: from its own backlog, or when that is empty from the
// scheduler's shared queues.
//
// Of the tasks that could share a batch, only the soonest is in the backlog (batch_queues.hpp).
//
// Two sorts of task step aside, so that they hold up no other. One must have its inputs before it is called,
// and they are still on their way (input_waits.hpp). The other is tied to streams whose threads are busy.

#include <map>

#include "device/batch_queues.hpp"
#include "device/body_caller.hpp"
#include "device/input_waits.hpp"
#include "device/task_backlog.hpp"
#include "sched/scheduler.hpp"

namespace sidus::detail {

struct selected_task {
  node* task = nullptr;
  kernel_traits traits{};
};

class task_selector {
 public:
  struct collaborators {
    memory_id memory;
    thread_state& me;
    scheduler& tasks;
    const body_caller& bodies;
  };
  task_selector(const collaborators& with, processor kind, bool prefetches, residency& replicas,
                stream_set& streams, copier& copies)
      : with_(with),
        kind_(kind),
        prefetches_(prefetches),
        queues_(kind, backlog_),
        inputs_(with.memory, replicas, streams, copies, queues_) {}

  void add(node& task) {
    const bool wants_inputs = traits_of(task).needs_ready_data || queues_.has_batch_body(task);
    if (prefetches_ && wants_inputs && inputs_.takes(task)) return;
    queues_.push(task);
  }
  /// Notes that the shared queues may have tasks for this device.
  void pull_again() { may_pull_ = true; }
  /// The task is null if none can start now.
  [[nodiscard]] selected_task next();
  /// Takes the soonest task of an open queue. Null if there is none.
  [[nodiscard]] node* next_alike(batch_queue& open);
  [[nodiscard]] batch_queues& queues() { return queues_; }

  [[nodiscard]] bool may_have_next() const { return !backlog_.empty() || (may_pull_ && inputs_.empty()); }
  [[nodiscard]] const task_backlog& backlog() const { return backlog_; }
  [[nodiscard]] bool has_waiting_tasks() const { return !backlog_.empty() || queues_.holds_any(); }
  [[nodiscard]] bool waits_for_inputs() const { return !inputs_.empty(); }

  /// Returns to the backlog the tasks whose inputs have arrived and, if it `may_fetch`, starts the uploads of
  /// the next. Returns whether anything moved. Throws `device_fault`.
  bool advance(bool may_fetch) { return !inputs_.empty() && inputs_.advance(may_fetch); }
  /// After a fault, no upload will end.
  void stop_waiting_for_inputs() {
    has_failed_ = true;
    inputs_.release_all();
  }

 private:
  [[nodiscard]] kernel_traits traits_of(node& task) const {
    const task_type& type = *task.type;
    return type.traits != nullptr ? type.traits(task.closure(), kind_) : kernel_traits{};
  }
  [[nodiscard]] bool has_free_stream(node& task) const {
    return with_.bodies.free_streams(task, traits_of(task)) != 0;
  }
  [[nodiscard]] node* take_soonest();
  /// Takes a task that was set aside, if one can start now and no task of the backlog is sooner.
  [[nodiscard]] node* take_back();
  /// Keeps a task that is tied to streams which are busy, or which others wait for. Returns whether it did.
  [[nodiscard]] bool sets_aside(node& task);

  const collaborators with_;
  const processor kind_;
  const bool prefetches_;
  bool may_pull_ = false;
  bool has_failed_ = false;
  task_backlog backlog_;
  batch_queues queues_;
  input_waits inputs_;
  /// The tasks that wait for a thread, by the streams that they may use, and how many there are.
  std::map<stream_mask, task_backlog> set_aside_;
  std::size_t set_aside_count_ = 0;
};

}  // namespace sidus::detail
