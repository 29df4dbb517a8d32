#pragma once

// Tells the graph that the tasks of a batch are over.
//
// That unblocks and places their successors, which takes about as long as issuing the batch did. So if a core
// is idle, a large batch is finished on a thread of its own, while the device's thread issues the next.

#include <memory>
#include <span>

#include "device/device_options.hpp"
#include "device/stream_thread.hpp"

namespace sidus::detail {

class batch_finisher {
 public:
  struct collaborators {
    thread_state& me;
    task_flow& flow;
    wait_room& room;
    const parking& parking_slots;
  };
  batch_finisher(const collaborators& with, const device_options& options) : with_(with), options_(options) {}

  /// `took` is the length of the whole batch, or `not_timed`. Only the device's thread calls this.
  void finish(std::span<node* const> tasks, nanoseconds took);

 private:
  /// Whether a core is idle, and the thread has started or can.
  [[nodiscard]] bool finds_thread();
  void finish_on(thread_state& thread, std::span<node* const> tasks, nanoseconds took) const;

  const collaborators with_;
  const device_options options_;
  /// It calls no bodies. It starts when it is first needed.
  std::unique_ptr<stream_thread> thread_;
};

}  // namespace sidus::detail
