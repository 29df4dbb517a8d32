#pragma once

// The tasks that are in a device's streams, oldest first on each. Hints are on the upload stream. A batch is
// one flight.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "device/stream_set.hpp"
#include "device/task_batch.hpp"
#include "sched/task_flow.hpp"

namespace sidus::detail {

/// A bit for each compute stream.
using stream_mask = unsigned;

struct flight {
  /// Of a batch, the leader.
  node* task;
  /// Null unless the task has a batch body.
  task_batch* batch = nullptr;
  /// How long it should take.
  float expected_ns = 0;
  /// The task is over when its stream reaches this point.
  std::uint64_t point = 0;
  event began = nullptr;
  event ended = nullptr;
  nanoseconds host_time{};
  /// Other devices' replicas that its inputs are copied from.
  std::vector<replica*> loans{};
  /// Whether its successors may be issued before it ends.
  bool lets_successors_follow = false;
  /// Whether its stream's thread is to finish it, and so call its callback.
  bool finishes_on_thread = false;

  [[nodiscard]] std::span<node* const> tasks() const {
    return batch != nullptr ? std::span<node* const>(batch->tasks) : std::span(&task, 1);
  }
};

struct ended_flight {
  node& task;
  std::size_t stream_index;
  /// How long it ran, or `not_timed`.
  nanoseconds took;
  bool finishes_on_thread;
  task_batch* batch;
};

class flight_table {
 public:
  explicit flight_table(stream_set& streams) : streams_(streams), on_stream_(streams.compute_count() + 1) {}

  /// The references stay valid until the flight ends.
  flight& add(node& task, std::size_t stream_index, task_batch* batch = nullptr);
  flight& add_hint(node& hint) { return on_stream_.back().flights.emplace_back(flight{&hint}); }
  /// Returns the oldest of a stream's last `count` flights.
  [[nodiscard]] flight& first_of_last(std::size_t count, std::size_t stream_index) {
    std::deque<flight>& flights = on_stream_[stream_index].flights;
    return flights[flights.size() - count];
  }

  [[nodiscard]] bool empty() const { return tasks_ == 0 && on_stream_.back().flights.empty(); }
  /// Whether the streams would soon be idle without further work.
  [[nodiscard]] bool runs_short() const {
    return tasks_ < std::max<std::size_t>(streams_.compute_count(), 2);
  }
  [[nodiscard]] std::size_t hints() const { return on_stream_.back().flights.size(); }
  /// How long a compute stream's tasks should take.
  [[nodiscard]] double load_ns(std::size_t stream_index) const { return on_stream_[stream_index].load_ns; }
  /// The compute streams that have a task.
  [[nodiscard]] stream_mask used_streams() const;
  /// Whether another task is within the bounds of run-ahead.
  [[nodiscard]] bool has_room() const;

  /// Polls the streams, and gives `finish` each flight that is over. Returns whether there was any.
  template <class Finish>
  bool retire(Finish finish) {
    bool any = false;
    for (std::size_t index = 0; index != on_stream_.size(); ++index) {
      const std::deque<flight>& flights = on_stream_[index].flights;
      if (flights.empty()) continue;
      device_stream& used = streams_[index];
      used.mark();
      used.poll();
      for (; !flights.empty() && used.reached(flights.front().point); any = true)
        finish(end_oldest(used, true));
    }
    return any;
  }

  template <class Visit>
  void for_each_task(Visit visit) const {
    for (const stream_flights& each : on_stream_) {
      for (const flight& flying : each.flights) {
        for (node* task : flying.tasks()) visit(*task);
      }
    }
  }

  /// Gives `finish` every flight. The streams are drained.
  template <class Finish>
  void end_all(Finish finish) {
    for (std::size_t index = 0; index != on_stream_.size(); ++index) {
      while (!on_stream_[index].flights.empty()) finish(end_oldest(streams_[index], false));
    }
  }

 private:
  struct stream_flights {
    std::deque<flight> flights;
    double load_ns = 0;
  };

  [[nodiscard]] ended_flight end_oldest(device_stream& used, bool may_measure);

  stream_set& streams_;
  std::vector<stream_flights> on_stream_;
  /// How many flights are on the compute streams.
  std::size_t tasks_ = 0;
};

}  // namespace sidus::detail
