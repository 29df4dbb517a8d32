#include "device/stream_tracer.hpp"

#include <algorithm>

#include "graph/ordering.hpp"

namespace sidus::detail {

stream_tracer::~stream_tracer() {
  try {
    collect();
  } catch (const device_fault&) {  // What a failed device did last is not known.
  }
  for (const work& left : enqueued_) {
    recycle(left.began);
    recycle(left.ended);
  }
  recycle(open_.began);
  recycle(last_);
}

void stream_tracer::recycle(event used) noexcept {
  if (used != nullptr) queue_.recycle(used, true);
}

void stream_tracer::begin(node& task, memory_id device) {
  trace_.issued(task, device, index_);
  open({.task = ref_to(task)});
}

void stream_tracer::begin(copy_note copy) { open({.copy = std::move(copy)}); }

void stream_tracer::open(work next) {
  recycle(std::exchange(open_, std::move(next)).began);
  open_.enqueued = clock::now();
  open_.began = queue_.record(true);
}

void stream_tracer::end() {
  if (open_.began != nullptr) end(queue_.record(true));
}

void stream_tracer::end(event ended) {
  if (ended == nullptr) return;
  open_.ended = ended;
  enqueued_.push_back(std::exchange(open_, {}));
}

void stream_tracer::collect() {
  for (; !enqueued_.empty() && queue_.finished(enqueued_.front().ended); enqueued_.pop_front()) {
    const work& over = enqueued_.front();
    const clock::time_point seen = clock::now();
    const nanoseconds length =
        std::clamp(queue_.between(over.began, over.ended), nanoseconds(0), nanoseconds(seen - over.enqueued));
    const clock::time_point expected = last_ != nullptr ? last_at_ + queue_.between(last_, over.ended) : seen;
    last_at_ = std::clamp(expected, over.enqueued + length, seen);
    recycle(std::exchange(last_, over.ended));
    recycle(over.began);
    const time_span when{last_at_ - length, last_at_};
    over.task.block != nullptr ? trace_.ran(over.task, when) : trace_.copied(over.copy, when);
  }
}

}  // namespace sidus::detail
