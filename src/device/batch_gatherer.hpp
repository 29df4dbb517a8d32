#pragma once

// Makes a batch around the task whose turn has come, and ends it.
//
// It takes only tasks that wait for the device already, and never waits for more. These are independent of
// each other, since a task comes to the device only when its predecessors have been issued. The exceptions
// are reducers, which are never gathered, and commuters on one handle, of which a batch takes one.
//
// A batch must not delay urgent tasks. So its length is bounded, and a companion that is less urgent than the
// leader joins only if it adds nothing to what the stream must wait for. One whose memory is not granted at
// once stays behind too.
//
// A batch waits for the predecessors of all its tasks, so batches that ran ahead of each other would soon
// form one chain, and never overlap. Their successors are therefore told only when the device lacks other
// work.

#include <array>
#include <deque>
#include <unordered_set>
#include <vector>

#include "device/copier.hpp"
#include "device/flight_table.hpp"
#include "device/residency.hpp"
#include "device/task_batch.hpp"
#include "device/task_selector.hpp"

namespace sidus::detail {

class batch_gatherer {
 public:
  struct collaborators {
    accelerator& device;
    memory_id memory;
    thread_state& me;
    stream_set& streams;
    residency& replicas;
    copier& copies;
    task_selector& selector;
    task_flow& flow;
    coherence& values;
    failure_log& failures;
  };
  /// If it `checks`, batches are small.
  batch_gatherer(const collaborators& with, bool checks) : with_(with), checks_(checks) {}

  /// The leader has its memory, and its inputs are on their way. So have the companions on return, and
  /// `loans` has grown by theirs. Returns null if the task has no batch body. Throws `device_fault`.
  [[nodiscard]] task_batch* gather(node& leader, const device_stream& chosen, std::vector<replica*>& loans) {
    return with_.selector.queues().has_batch_body(leader) ? &gather_alike(leader, chosen, loans) : nullptr;
  }
  /// After a fault in `gather`: the companions so far wait for the device again.
  void undo_gathering();

  /// The batch is in its stream. Its successors hear of that when `let_successors_follow` is called.
  void defer_successors(task_batch& issued) { deferred_.push_back(&issued); }
  /// Returns whether any batch had successors to tell.
  bool let_successors_follow();

  /// Tells the graph that the work of a batch is over.
  void finish(const ended_flight& over);

 private:
  /// A point in each of the device's streams.
  using stream_points = std::array<std::uint64_t, max_streams + 2>;

  enum class verdict : std::uint8_t {
    /// It has joined the batch, or the device is rid of it.
    taken,
    passed_over,
    /// It stays behind, and so should all that follow it.
    no_room,
  };

  [[nodiscard]] task_batch& gather_alike(node& leader, const device_stream& chosen,
                                         std::vector<replica*>& loans);
  [[nodiscard]] std::size_t most_tasks(node& leader) const;
  void add_companions(std::size_t most, const device_stream& chosen, std::vector<replica*>& loans);
  /// Returns whether there were any.
  [[nodiscard]] bool take_candidates(std::size_t most);
  [[nodiscard]] verdict consider(node& task, std::vector<replica*>& loans);
  void join(node& task, std::vector<replica*>& loans);
  /// Notes what a task of the batch waits for, and commutes on.
  void note_member(node& task);
  [[nodiscard]] bool adds_wait(node& task) const;
  [[nodiscard]] bool shares_commuted_handle(node& task) const;
  void close_queue();
  void recycle(task_batch& batch);

  const collaborators with_;
  const bool checks_;
  std::deque<task_batch> batches_;
  std::vector<task_batch*> spare_;
  std::vector<task_batch*> deferred_;

  // These are about the batch that is being gathered.
  task_batch* open_ = nullptr;
  /// Taken from its queue, and yet to be considered. The soonest is last.
  std::vector<node*> candidates_;
  /// Taken from its queue, and to be put back. The last may be the one under consideration.
  std::vector<node*> passed_over_;
  stream_points awaited_{};
  std::unordered_set<const data*> commuted_;
};

}  // namespace sidus::detail
