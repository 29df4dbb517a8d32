#pragma once

// What a device's thread does. It reads its mail, issues the tasks that the selector chooses, polls for
// finished work, and lets the prefetcher use the time in between. It never waits for the device. Only a
// bounded amount of work is in the streams, so priorities keep their meaning.
//
// The loop owns these parts, and no other thread uses them. Each knows only parts that are listed before it.
//
//   copier         moves values to and from the device
//   flight_table   the tasks that are in the streams
//   body_caller    calls bodies, on this thread or on their stream's
//   task_selector  which task is next
//   batch_gatherer which like tasks go with it
//   task_issuer    gives that task its memory, its inputs and a stream
//   prefetcher     brings values before their tasks are issued

#include <string>

#include "device/batch_gatherer.hpp"
#include "device/body_caller.hpp"
#include "device/copier.hpp"
#include "device/device_inbox.hpp"
#include "device/device_options.hpp"
#include "device/device_status.hpp"
#include "device/flight_table.hpp"
#include "device/prefetcher.hpp"
#include "device/task_issuer.hpp"
#include "device/task_selector.hpp"

namespace sidus::detail {

/// The parts of a device that outlive its loop.
struct device_parts {
  accelerator& device;
  memory_id memory;
  thread_state& me;
  stream_set& streams;
  residency& replicas;
  device_inbox& inbox;
  device_status& status;
};

class device_loop {
 public:
  device_loop(const device_parts& own, const device_context& context, const device_options& options);

  /// Returns when the inbox says to stop, with the streams drained.
  void run(bool shares_core);
  /// Takes a task or a hint. The device's own thread may call this at any time, even from a body.
  void accept(node& task);

 private:
  /// Each returns whether it did anything.
  bool step();
  bool issue_some();
  bool poll();

  void finish(const ended_flight& over) {
    over.batch != nullptr ? batches_.finish(over) : bodies_.finish(own_.me, over);
  }
  void read_inbox() {
    if (own_.inbox.has_mail()) take_mail();
  }
  void take_mail();
  [[nodiscard]] bool is_time_to_poll();
  void idle(bool shares_core, clock::duration quiet);
  void note_shortage(node* waiting);
  void give_up(const device_fault& fault);

  const device_parts own_;
  const device_context context_;
  const bool prefetches_;
  /// Why the device can no longer be trusted. Empty while it can.
  std::string fault_;

  copier copier_;
  flight_table flights_;
  body_caller bodies_;
  task_selector selector_;
  batch_gatherer batches_;
  task_issuer issuer_;
  prefetcher prefetcher_;

  device_mail mail_;
  /// The nodes whose write-backs have ended in this step.
  node_list resumed_;
  clock::time_point polled_at_;
  /// The task that the status's shortage is about.
  task_ref short_of_memory_;
};

}  // namespace sidus::detail
