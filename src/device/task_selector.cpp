#include "device/task_selector.hpp"

namespace sidus::detail {

selected_task task_selector::next() {
  while (node* task = take_soonest()) {
    const kernel_traits traits = traits_of(*task);
    if (!traits.needs_ready_data || has_failed_ || !inputs_.takes_until_uploaded(*task))
      return {task, traits};
  }
  return {};
}

node* task_selector::take_soonest() {
  for (;;) {
    if (node* waited = set_aside_count_ != 0 ? take_back() : nullptr) return waited;
    if (!may_have_next()) return nullptr;
    node* task = !backlog_.empty() ? &queues_.pop() : with_.tasks.pull(with_.me, with_.memory);
    if (task == nullptr) {
      may_pull_ = false;  // A program's policy may have sent a task to the backlog instead.
    } else if (!with_.bodies.is_tied_to_threads(*task) || !sets_aside(*task)) {
      return task;
    }
  }
}

node* task_selector::next_alike(batch_queue& open) {
  for (;;) {
    if (node* task = batch_queues::take(open)) return task;
    // A task of another kind goes to the backlog, so the device takes at most one that it does not start.
    if (!backlog_.empty() || !may_have_next()) return nullptr;
    if (node* pulled = with_.tasks.pull(with_.me, with_.memory)) {
      queues_.push(*pulled);
    } else {
      may_pull_ = false;
    }
  }
}

node* task_selector::take_back() {
  task_backlog* soonest = backlog_.empty() ? nullptr : &backlog_;
  for (auto& [streams, waiting] : set_aside_) {
    if (!waiting.empty() && (soonest == nullptr || waiting.comes_before(*soonest)) &&
        has_free_stream(waiting.front()))
      soonest = &waiting;
  }
  if (soonest == nullptr || soonest == &backlog_) return nullptr;
  --set_aside_count_;
  return &soonest->pop();
}

bool task_selector::sets_aside(node& task) {
  task_backlog& waiting = set_aside_[with_.bodies.allowed_streams(task)];
  if (waiting.empty() && has_free_stream(task)) return false;
  waiting.push(task);
  ++set_aside_count_;
  return true;
}

}  // namespace sidus::detail
