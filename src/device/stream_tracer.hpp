#pragma once

// Times the work in one stream for a trace, and puts it on the host's clock.
//
// A device tells only the time between two events. So each piece of work is placed by its distance from the
// last, and moved if that has it end after the host saw it end, or begin before it was enqueued. The error is
// then the shortest delay with which the host has noticed an end.

#include <deque>
#include <span>
#include <vector>

#include "driver/driver.hpp"
#include "trace/recorder.hpp"

namespace sidus::detail {

class stream_tracer {
 public:
  stream_tracer(recorder& trace, stream& queue, std::size_t index)
      : trace_(trace), queue_(queue), index_(index) {}
  /// The stream is drained.
  ~stream_tracer();
  stream_tracer(const stream_tracer&) = delete;
  stream_tracer& operator=(const stream_tracer&) = delete;

  /// These bracket what is enqueued for one task, batch or copy. One that never ends is forgotten. The tasks
  /// of a batch are recorded one after another, each with an equal share of its time.
  void begin(std::span<node* const> tasks, memory_id device);
  void begin(copy_note copy);
  void end();
  /// With a timed event that is recorded already. Null leaves the work out.
  void end(event ended);

  /// Records the work that is over.
  void collect();

 private:
  struct work {
    /// None for a copy.
    std::vector<task_ref> tasks{};
    copy_note copy{};
    clock::time_point enqueued{};
    event began = nullptr;
    event ended = nullptr;
  };

  void open(work next);
  void recycle(event used) noexcept;

  recorder& trace_;
  stream& queue_;
  const std::size_t index_;
  work open_;
  std::deque<work> enqueued_;
  event last_ = nullptr;
  clock::time_point last_at_;
};

}  // namespace sidus::detail
