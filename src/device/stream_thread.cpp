#include "device/stream_thread.hpp"

#include "device/task_batch.hpp"
#include "graph/submitter.hpp"
#include "sched/running_task.hpp"

#include <utility>

namespace sidus::detail {
namespace {

/// The thread has no core of its own, so it yields while it spins.
constexpr microseconds stream_spin_limit{200};

}  // namespace

void body_call::make(bool timed) noexcept try {
  if (is_measured) began = line->record(true);
  const clock::time_point since = timed ? clock::now() : clock::time_point();
  try {
    // A batch body is no one task's, so what it submits are not subtasks.
    const running_task running(*task, batch == nullptr);
    const scoped_submitter on_behalf(task->submitter());
    batch != nullptr ? batch->call(queue) : body(closure, queue, bindings.data());
  } catch (...) {
    thrown = std::current_exception();
  }
  if (timed) took = clock::now() - since;
  if (is_measured) ended = line->record(true);
  if (is_traced) trace_end = line->record(true);
  if (is_marked) milestone = line->record(false);
} catch (...) {
  fault = std::current_exception();
}

void body_call::drop_events() noexcept {
  for (event* each : {&began, &ended, &trace_end, &milestone}) {
    if (*each != nullptr) line->recycle(std::exchange(*each, nullptr), each != &milestone);
  }
}

stream_thread::stream_thread(std::function<void()> prepare)
    : thread_([this, prepare = std::move(prepare)] { run(prepare); }) {}

stream_thread::~stream_thread() {
  stopping_.store(true);
  bell_.ring();
  thread_.join();
}

void stream_thread::start() {
  started_.fetch_add(1);
  bell_.ring();
}

body_call& stream_thread::take_back() {
  for (spinner spin; !has_returned();) spin.pause();
  return calls_[taken_back_++ % capacity];
}

void stream_thread::post(std::function<void()> job) {
  {
    const std::lock_guard held(posted_lock_);
    posted_.push_back(std::move(job));
    has_posted_.store(true);
  }
  bell_.ring();
}

void stream_thread::run_posted() {
  std::vector<std::function<void()>> jobs;
  {
    const std::lock_guard held(posted_lock_);
    jobs.swap(posted_);
    has_posted_.store(false);
  }
  for (const std::function<void()>& job : jobs) job();
}

body_call* stream_thread::await_call() {
  const std::size_t next = returned_.load(std::memory_order_relaxed);
  for (clock::time_point since = clock::now();;) {
    const std::uint32_t ticket = bell_.ticket();
    const bool has_call = started_.load() != next;
    if (has_posted_.load()) {
      run_posted();
      since = clock::now();
    }
    if (has_call) return &calls_[next % capacity];
    if (stopping_.load()) return nullptr;
    clock::now() - since < stream_spin_limit ? std::this_thread::yield() : bell_.sleep(ticket);
  }
}

void stream_thread::run(const std::function<void()>& prepare) {
  bool is_prepared = false;
  while (body_call* call = await_call()) {
    try {
      if (!is_prepared) prepare();
      is_prepared = true;
      call->make(true);
    } catch (...) {
      call->thrown = std::current_exception();
    }
    returned_.fetch_add(1, std::memory_order_release);
  }
}

}  // namespace sidus::detail
