#pragma once

// Calls a task's body: on the device's own thread or, where that would hold up other tasks, on its stream's.
//
// While a stream's thread has a body, the stream is `handed`. All its earlier work is marked, so nobody needs
// to add to the stream. The task has no point yet, so its replicas are kept from eviction, and its successors
// are not told of it. A task whose data is ready needs nothing added to the stream, so it may queue behind.
//
// A C program that asks for a thread for each worker has one worker for each stream. All the kernels of a
// worker and their callbacks are then called on that one thread, and the device's thread is free to feed the
// others.

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "device/device_options.hpp"
#include "device/flight_table.hpp"
#include "device/residency.hpp"
#include "device/stream_set.hpp"
#include "device/stream_thread.hpp"

namespace sidus::detail {

class body_caller {
 public:
  struct collaborators {
    accelerator& device;
    memory_id memory;
    stream_set& streams;
    const residency& replicas;
    flight_table& flights;
    task_flow& flow;
    failure_log& failures;
    thread_registry& threads;
    const parking& parking_slots;
  };
  body_caller(const collaborators& with, const device_options& options);

  /// Whether a stream's thread has a body.
  [[nodiscard]] bool has_handed_any() const { return handed_ != 0; }
  /// Whether some task could be issued now. A stream with a thread of its own may always have one.
  [[nodiscard]] bool has_room() const {
    return full_ != all_streams_ && (with_.flights.has_room() ||
                                     (always_uses_threads() && with_.flights.used_streams() != all_streams_));
  }
  /// How many bodies a stream's thread has.
  [[nodiscard]] std::size_t pending_on(std::size_t index) const {
    return (handed_ >> index & 1U) != 0 ? threads_[index]->pending() : 0;
  }

  /// The streams that a task may ever use.
  [[nodiscard]] stream_mask allowed_streams(node& task) const {
    const stream_mask named = task.notes().streams_on(kind_);
    return named != 0 ? named : all_streams_;
  }
  /// Those of them that can take its body now.
  [[nodiscard]] stream_mask free_streams(node& task, const kernel_traits& traits) const {
    const stream_mask allowed = allowed_streams(task);
    return allowed & ~(always_uses_threads() ? busy_streams(task, traits) : handed_);
  }
  /// Whether a task is tied to some of the streams, whose threads may be busy while those of others are idle.
  [[nodiscard]] bool is_tied_to_threads(node& task) const {
    return always_uses_threads() && task.has_team && allowed_streams(task) != all_streams_;
  }

  /// Starts the stream's thread if all its bodies are called there. Fails the task if it cannot.
  void prepare_for(node& task, const device_stream& chosen) {
    if (always_uses_threads()) open_thread_or_fail(task, chosen.index());
  }
  /// `has_backlog` says whether other tasks wait for the device.
  [[nodiscard]] bool should_hand_over(node& task, const kernel_traits& traits, const device_stream& chosen,
                                      bool has_backlog) {
    const bool may_gain = launch_time_ >= slow_launch && (has_backlog || handed_ != 0);
    return (may_gain || always_uses_threads()) && finds_thread(task, traits, chosen);
  }
  /// Returns when the body has.
  void call(flight& flying, device_stream& chosen, bool has_backlog);
  /// Returns at once. `collect` gives the flight back when the body has returned.
  void hand_over(flight& flying, const kernel_traits& traits, device_stream& chosen);

  struct returned_body {
    flight* flying = nullptr;
    device_stream* used = nullptr;
    /// An event that follows the body's work. The caller now owns it.
    event milestone = nullptr;
  };
  /// Takes back one body that has returned. The flight is null if none has.
  [[nodiscard]] returned_body collect();
  /// After a fault: waits for every body, and forgets what it did.
  void abandon();

  /// Tells the graph that a task's work is over, on the thread where its callback belongs.
  void finish(thread_state& me, const ended_flight& over) {
    over.finishes_on_thread ? finish_on_thread(over) : with_.flow.executed(me, over.task, over.took);
  }

 private:
  /// One plain kernel launch takes less, and gains nothing from another thread.
  static constexpr nanoseconds slow_launch{6'000};

  /// Whether the body may be handed to the stream's thread, which is started if a core is idle.
  [[nodiscard]] bool finds_thread(node& task, const kernel_traits& traits, const device_stream& chosen);
  [[nodiscard]] bool always_uses_threads() const { return options_.threading == stream_threading::always; }
  /// For a device that always uses threads.
  [[nodiscard]] stream_mask busy_streams(node& task, const kernel_traits& traits) const;
  void open_thread(std::size_t index);
  void open_thread_or_fail(node& task, std::size_t index);
  void begin_body(const flight& flying, device_stream& chosen, body_call& made);
  void bind_batch(task_batch& batch, const device_stream& chosen) const;
  /// Adds to the `in_bodies` of the replicas that a flight uses.
  void count_in_bodies(const flight& flying, int change) const;
  void end_body(flight& flying, device_stream& chosen, body_call& made);
  /// Waits for the oldest body that the stream's thread has.
  std::pair<flight&, body_call&> take_back(std::size_t index);
  void finish_on_thread(const ended_flight& over);

  const collaborators with_;
  const device_options options_;
  const processor kind_;
  const stream_mask all_streams_;
  /// The streams whose threads have a body, and those of them that can take no further one.
  stream_mask handed_ = 0;
  stream_mask full_ = 0;
  /// The streams that have flights which will finish on their threads, and how many each has.
  stream_mask owed_callbacks_ = 0;
  std::array<std::size_t, max_streams> callbacks_owed_on_{};
  /// A moving average of how long a body keeps its thread.
  nanoseconds launch_time_{};
  /// For the bodies that the device's thread calls itself.
  body_call own_call_;
  /// One for each compute stream. Each starts when it is first needed.
  std::vector<std::unique_ptr<stream_thread>> threads_;
};

}  // namespace sidus::detail
