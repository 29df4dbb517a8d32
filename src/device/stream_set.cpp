#include "device/stream_set.hpp"

#include <algorithm>

namespace sidus::detail {

device_stream::~device_stream() {
  for (const milestone& left : milestones_) stream_->recycle(left.recorded, false);
}

void device_stream::mark() {
  if (marked_ != issued_) mark_with(stream_->record(false));
}

void device_stream::mark_with(event recorded) {
  milestones_.push_back({issued_, recorded});
  marked_ = issued_;
}

void device_stream::wait_for_event(device_stream& other, std::uint64_t point) {
  if (other.marked_ < point) other.mark();
  const milestone& first = *std::ranges::lower_bound(other.milestones_, point, {}, &milestone::point);
  stream_->wait(first.recorded);
  awaited_[other.index_] = first.point;
}

bool device_stream::poll_events() {
  const std::uint64_t before = finished_;
  while (!milestones_.empty() && stream_->finished(milestones_.front().recorded)) {
    finished_ = milestones_.front().point;
    stream_->recycle(milestones_.front().recorded, false);
    milestones_.pop_front();
  }
  if (tracer_) tracer_->collect();
  return finished_ != before;
}

stream_set::stream_set(accelerator& device, std::size_t compute_streams, recorder* trace) {
  for (std::size_t index = 0; index != compute_streams + 2; ++index)
    streams_.push_back(std::make_unique<device_stream>(device.open_stream(), index, trace));
}

void stream_set::order(device_stream& user, const replica& copy, bool writes) {
  user.wait_for(*streams_[copy.written_on], copy.written_at);
  if (!writes) return;
  for (std::size_t index = 0, count = streams_.size(); index != count; ++index) {
    if (copy.read_at[index] != 0) user.wait_for(*streams_[index], copy.read_at[index]);
  }
}

bool stream_set::is_idle(const replica& copy) const {
  return is_written(copy) && std::ranges::all_of(streams_, [&](const auto& each) {
           return each->reached(copy.read_at[each->index()]);
         });
}

void stream_set::drain() noexcept {
  for (const auto& each : streams_) each->queue().drain();
}

}  // namespace sidus::detail
