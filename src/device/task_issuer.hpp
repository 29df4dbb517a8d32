#pragma once

// Puts one task, or one batch, at a time in a device's streams.
//
// It enqueues the task's uploads and body without waiting for either, and tells the graph, which may send the
// task's successors here at once. A task that must wait for memory holds up those behind it, so that it
// cannot starve.
//
// A C program's kernel may read its data in any stream, so unless it promises otherwise it is called only
// once that data is ready. Only in a chain of short kernels is it called sooner, behind a fence that every
// stream of the device obeys.

#include <string>
#include <vector>

#include "device/batch_gatherer.hpp"
#include "device/body_caller.hpp"
#include "device/copier.hpp"
#include "device/flight_table.hpp"
#include "device/residency.hpp"
#include "device/task_selector.hpp"

namespace sidus::detail {

class task_issuer {
 public:
  struct collaborators {
    const device_info& about;
    memory_id memory;
    thread_state& me;
    stream_set& streams;
    residency& replicas;
    copier& copies;
    flight_table& flights;
    body_caller& bodies;
    const task_selector& selector;
    batch_gatherer& batches;
    task_flow& flow;
    coherence& values;
    failure_log& failures;
    scheduler& tasks;
    /// Not empty once the device has failed. Tasks are then turned away.
    const std::string& fault;
  };
  /// If it `checks`, each body is waited for, and its data compared before and after.
  task_issuer(const collaborators& with, bool checks) : with_(with), checks_(checks) {}

  /// The task that is being issued, or null. It stays here if a fault or a lack of memory interrupts that.
  [[nodiscard]] node* current() const { return task_; }
  [[nodiscard]] bool is_free() const { return task_ == nullptr; }
  /// Whether that task has its memory, and its inputs are on their way.
  [[nodiscard]] bool is_prepared() const { return is_prepared_; }
  [[nodiscard]] bool lacks_memory() const { return task_ != nullptr && !is_prepared_; }

  /// The issuer is free.
  void begin(const selected_task& next) {
    task_ = next.task;
    traits_ = next.traits;
  }
  /// Issues the current task, or gets rid of it. Returns false if it must wait for memory, for its data, or
  /// for a stream.
  bool issue();
  /// Ends the launches whose bodies have returned on their streams' threads. Returns whether there were any.
  bool collect_bodies();
  /// After a fault, with the streams drained. The current task has not been called, so it may run elsewhere.
  void undo_preparation();

 private:
  /// Finds room for the task's data and starts fetching it, or else gets rid of the task.
  void prepare();
  void fetch_inputs();
  /// Lets the task's replicas be evicted again, once their streams are done with them.
  void end_preparation();
  void turn_away(const std::string& reason);
  void reject(const failure_ptr& why);
  /// Whether all earlier work that conflicts with the task's accesses is known to be over.
  [[nodiscard]] bool has_ready_data() const;
  /// Whether the task may be called before its data is ready, behind a fence that holds up the whole device.
  [[nodiscard]] bool may_fence() const;
  [[nodiscard]] device_stream& choose_stream(stream_mask free) const;
  /// `batch` is null unless the task has a batch body.
  void launch(device_stream& chosen, task_batch* batch, bool fenced);
  void call_and_check(flight& flying, device_stream& chosen, bool has_backlog);
  /// `milestone` is null, or an event that follows the body.
  void end_launch(flight& flying, device_stream& chosen, event milestone);
  /// Starts the write-backs that successors on the host will need. Returns whether anything off this device
  /// waits for the task.
  bool serve_host_readers(node& task);

  const collaborators with_;
  const bool checks_;
  node* task_ = nullptr;
  kernel_traits traits_;
  bool is_prepared_ = false;
  /// Other devices' replicas that the task's inputs are copied from.
  std::vector<replica*> loans_;
};

}  // namespace sidus::detail
