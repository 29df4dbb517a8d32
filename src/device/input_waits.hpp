#pragma once

// The tasks of one device that may not be called until their inputs have been uploaded, or that would keep a
// whole batch waiting for that.
//
// They wait here, so that tasks which have their data can use the device meanwhile. Inputs are fetched in the
// order of the tasks' turns, a little at a time, and each task joins the device's backlog when its own have
// arrived. Nothing is reserved for it. When memory is short, or a value is not simply on the host, the task
// joins the backlog at once, and fetches its inputs when its turn comes.
//
// Only the device's thread uses this.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>

#include "device/batch_queues.hpp"
#include "device/copier.hpp"
#include "device/residency.hpp"
#include "device/stream_set.hpp"
#include "device/task_backlog.hpp"

namespace sidus::detail {

class input_waits {
 public:
  input_waits(memory_id memory, residency& replicas, stream_set& streams, copier& copies,
              batch_queues& backlog)
      : memory_(memory), replicas_(replicas), streams_(streams), copier_(copies), backlog_(backlog) {}

  [[nodiscard]] bool empty() const { return unfetched_.empty() && arriving_.empty(); }

  /// Keeps a task that is new to the device, if it lacks an input. Returns whether it did.
  [[nodiscard]] bool takes(node& task);
  /// Keeps a task if the device holds all its inputs, but an upload of one is still under way.
  [[nodiscard]] bool takes_until_uploaded(node& task);

  /// Releases the tasks whose uploads are over and, if it `may_fetch`, starts those of the next. Returns
  /// whether anything moved. Throws `device_fault`.
  bool advance(bool may_fetch);
  /// After a fault.
  void release_all();

 private:
  struct upload {
    std::uint64_t point;
    std::size_t bytes;
  };

  [[nodiscard]] bool lacks(node_access access) const {
    return access.reads() &&
           (data_of(access).status.load(std::memory_order_acquire) & status_bit(memory_)) == 0;
  }
  void fetch(node& task);

  const memory_id memory_;
  residency& replicas_;
  stream_set& streams_;
  copier& copier_;
  batch_queues& backlog_;

  task_backlog unfetched_;
  /// By the point of the upload stream that each waits for.
  std::multimap<std::uint64_t, node*> arriving_;
  /// Those that this has started and not seen end, oldest first, and the sum of their sizes.
  std::deque<upload> uploads_;
  std::size_t uploading_bytes_ = 0;
};

}  // namespace sidus::detail
