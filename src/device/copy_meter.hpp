#pragma once

#include <atomic>
#include <cstdint>
#include <deque>

#include "device/stream_set.hpp"
#include "placement/placement.hpp"

namespace sidus::detail {

struct copy_totals {
  std::atomic<std::uint64_t> bytes{0};
  std::atomic<std::uint64_t> copies{0};
};

/// Counts the copies on one stream, and times a sample of them for the models of the links.
class copy_meter {
 public:
  copy_meter(device_stream& watched, placement& learner, copy_totals& totals)
      : watched_(watched), learner_(learner), totals_(totals) {}
  ~copy_meter() {
    for (const sample& left : samples_) recycle(left);
    recycle(open_);
  }
  copy_meter(const copy_meter&) = delete;
  copy_meter& operator=(const copy_meter&) = delete;

  /// Bracket what is enqueued for one copy. A copy that never ends is forgotten.
  void begin(memory_id from, memory_id to, std::size_t bytes, const data& of) {
    recycle(std::exchange(open_, {from, to, bytes}));
    totals_.bytes.fetch_add(bytes, std::memory_order_relaxed);
    if (bytes == 0) return;
    if (stream_tracer* tracer = watched_.tracer()) tracer->begin({from, to, bytes, &of, of.name});
    const std::uint64_t copies = totals_.copies.fetch_add(1, std::memory_order_relaxed) + 1;
    if (bytes >= worth_timing || copies <= period || copies % period == 0)
      open_.began = watched_.queue().record(true);
  }
  void end() {
    if (stream_tracer* tracer = watched_.tracer()) {
      tracer->end();
      watched_.advance();  // The copy is not over until the tracer's event is.
    }
    if (open_.began == nullptr) return;
    open_.ended = watched_.queue().record(true);
    open_.point = watched_.advance();
    samples_.push_back(std::exchange(open_, {}));
    watched_.mark();
  }

  /// After the stream has been polled.
  void collect() {
    for (; !samples_.empty() && watched_.reached(samples_.front().point); samples_.pop_front()) {
      const sample& done = samples_.front();
      learner_.observe_copy(done.from, done.to, done.bytes, watched_.queue().between(done.began, done.ended));
      recycle(done);
    }
  }

 private:
  /// Beside a copy of this size, two events cost next to nothing.
  static constexpr std::size_t worth_timing = std::size_t{8} << 20;
  static constexpr std::uint64_t period = 16;

  struct sample {
    memory_id from{};
    memory_id to{};
    std::size_t bytes = 0;
    event began = nullptr;
    event ended = nullptr;
    std::uint64_t point = 0;
  };

  void recycle(const sample& used) {
    for (event timer : {used.began, used.ended}) {
      if (timer != nullptr) watched_.queue().recycle(timer, true);
    }
  }

  device_stream& watched_;
  placement& learner_;
  copy_totals& totals_;
  sample open_;
  std::deque<sample> samples_;
};

}  // namespace sidus::detail
