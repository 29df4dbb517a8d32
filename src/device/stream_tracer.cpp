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

void stream_tracer::begin(std::span<node* const> tasks, memory_id device) {
  work next;
  for (node* task : tasks) {
    if (task->failed) continue;
    trace_.issued(*task, device, index_);
    next.tasks.push_back(ref_to(*task));
  }
  open(std::move(next));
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
    if (over.tasks.empty()) trace_.copied(over.copy, when);
    const auto count = std::ssize(over.tasks);
    for (std::ptrdiff_t index = 0; const task_ref task : over.tasks) {
      trace_.ran(task, {when.begin + length * index / count, when.begin + length * (index + 1) / count});
      ++index;
    }
  }
}

}  // namespace sidus::detail
