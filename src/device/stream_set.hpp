#pragma once

// A device's streams, each with a count of the work in it.
//
// Every piece of work gets the next point of its stream. A replica remembers the points that last wrote and
// read it, and that is all the ordering a device needs. Events are recorded only when another stream must
// wait for a point, or the host wants to hear of it; one event covers every point before it.

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "data/data.hpp"
#include "device/stream_tracer.hpp"
#include "driver/driver.hpp"

namespace sidus::detail {

/// A driver's stream, with the points that it has been given and has reached.
class device_stream {
 public:
  device_stream(std::unique_ptr<stream> opened, std::size_t index, recorder* trace)
      : stream_(std::move(opened)),
        body_queue_(stream_->body_queue()),
        index_(index),
        tracer_(trace != nullptr ? std::make_unique<stream_tracer>(*trace, *stream_, index) : nullptr) {}
  ~device_stream();
  device_stream(const device_stream&) = delete;
  device_stream& operator=(const device_stream&) = delete;

  [[nodiscard]] stream& queue() const { return *stream_; }
  [[nodiscard]] void* body_queue() const { return body_queue_; }
  [[nodiscard]] std::size_t index() const { return index_; }
  /// Null unless the runtime is traced.
  [[nodiscard]] stream_tracer* tracer() const { return tracer_.get(); }
  [[nodiscard]] std::uint64_t last_point() const { return issued_; }
  [[nodiscard]] bool reached(std::uint64_t point) const { return point <= finished_; }

  /// Counts what was just enqueued, and returns its point.
  std::uint64_t advance() { return ++issued_; }
  /// Makes sure that `poll` will see the work so far end.
  void mark();
  /// Marks the work so far with an event that follows all of it, and that the stream now owns.
  void mark_with(event recorded);
  /// Holds later work until `other` has reached `point`.
  void wait_for(device_stream& other, std::uint64_t point) {
    if (!other.reached(point) && &other != this && awaited_[other.index_] < point)
      wait_for_event(other, point);
  }
  /// Returns whether a new point was reached.
  bool poll() { return (!milestones_.empty() || tracer_) && poll_events(); }

 private:
  struct milestone {
    std::uint64_t point;
    event recorded;
  };

  void wait_for_event(device_stream& other, std::uint64_t point);
  bool poll_events();

  std::unique_ptr<stream> stream_;
  void* body_queue_;
  std::size_t index_;
  std::unique_ptr<stream_tracer> tracer_;
  std::uint64_t issued_ = 0;
  std::uint64_t marked_ = 0;
  std::uint64_t finished_ = 0;
  std::deque<milestone> milestones_;
  /// How far this stream already waits for each of the others.
  std::array<std::uint64_t, max_streams + 2> awaited_{};
};

/// The compute streams, then one for uploads and one for downloads.
class stream_set {
 public:
  stream_set(accelerator& device, std::size_t compute_streams, recorder* trace);

  [[nodiscard]] std::size_t compute_count() const { return streams_.size() - 2; }
  [[nodiscard]] device_stream& operator[](std::size_t index) { return *streams_[index]; }
  [[nodiscard]] device_stream& uploads() { return *streams_[compute_count()]; }
  [[nodiscard]] device_stream& downloads() { return *streams_.back(); }

  /// Orders the next work of `user` behind the earlier uses of a replica that conflict with it.
  void order(device_stream& user, const replica& copy, bool writes);
  /// Notes that the last work of `user` used the replica.
  static void note_use(const device_stream& user, replica& copy, bool writes) {
    if (writes) copy.written_on = user.index();
    (writes ? copy.written_at : copy.read_at[user.index()]) = user.last_point();
  }

  /// Whether the last write of the replica is known to be over.
  [[nodiscard]] bool is_written(const replica& copy) const {
    return streams_[copy.written_on]->reached(copy.written_at);
  }
  /// Whether all the work that uses the replica is known to be over.
  [[nodiscard]] bool is_idle(const replica& copy) const;

  void drain() noexcept;

 private:
  std::vector<std::unique_ptr<device_stream>> streams_;
};

}  // namespace sidus::detail
