// Calls a task's body: on the device's own thread or, where that would hold up other tasks, on its stream's.
//
// While a stream's thread has a body, the lane is `handed`. All its earlier work is marked, so nobody needs
// to add to the stream. The task has no point yet, so its replicas are kept from eviction, and its successors
// are not told of it. A task whose data is ready needs nothing added to the stream, so it may queue behind.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <system_error>

#include "device/device_worker.hpp"
#include "machine/topology.hpp"

namespace sidus::detail {
namespace {

/// One plain kernel launch takes less, and gains nothing from another thread.
constexpr nanoseconds slow_launch{6'000};

/// Reducers share the device's private copy.
bool may_overlap(node& task, const kernel_traits& traits) {
  return task.is_users() && !task.type->gated && !traits.exclusive &&
         std::ranges::none_of(task.accesses(),
                              [](node_access each) { return each.reduces() || data_of(each).slow_path; });
}

}  // namespace

void device_worker::open_thread(const lane& chosen) {
  std::unique_ptr<stream_thread>& thread = threads_[chosen.index()];
  if (thread) return;
  thread = std::make_unique<stream_thread>([this, index = chosen.index(), engine_worker = current_worker] {
    become_runtime_thread(fmt::format("sidus-stream{}", index), options_.lent.cpus);
    (void)context_.room.threads.mine();
    current_worker = engine_worker;
    device_.start();
  });
}

/// The device's thread is a C program's first worker, in kernels as in callbacks and copies.
bool device_worker::belongs_on_thread(const node& task, const lane& chosen) const {
  return options_.threading == stream_threading::always && (chosen.index() != 0 || !task.type->internal);
}

bool device_worker::head_prefers_thread() const {
  return options_.threading == stream_threading::always && !options_.checks && head_->type->is_programs &&
         !head_->failed && may_overlap(*head_, head_traits_);
}

bool device_worker::should_hand_over(node& task, const lane& chosen) {
  if (options_.threading == stream_threading::never || options_.checks) return false;
  if (options_.threading == stream_threading::always)
    return belongs_on_thread(task, chosen) && may_overlap(task, head_traits_);
  // A C program may count on one thread for all the workers of a device, as StarPU has by default.
  if (launch_time_ < slow_launch || (ready_.empty() && handed_ == 0) || task.type->is_programs) return false;
  const int idle_cores = options_.lent.count - static_cast<int>(context_.parking_slots.awake());
  if (std::popcount(handed_) >= idle_cores / options_.lent.borrowers || !may_overlap(task, head_traits_))
    return false;
  try {
    open_thread(chosen);
  } catch (const std::system_error&) {
    return false;
  }
  return true;
}

void device_worker::begin_body(flight& flying, lane& chosen, body_call& call) {
  node& task = *flying.task;
  if (lane_tracer* tracer = chosen.tracer()) tracer->begin(task, memory_);
  call.task = &task;
  call.body = task.type->bodies[static_cast<std::size_t>(kind())];
  call.closure = task.closure();
  call.queue = task.type->internal ? &chosen.queue() : chosen.queue().body_queue();
  call.took = {};
  call.line = &chosen.queue();
  call.is_measured = task.timed;
  call.is_traced = chosen.tracer() != nullptr;
  call.is_marked = false;
  call.bindings.clear();
  for (const node_access access : task.accesses()) call.bindings.push_back(&replica_of(access).copy);
}

void device_worker::end_body(flight& flying, lane& chosen, body_call& call) {
  node& task = *flying.task;
  // It may have enqueued work before it threw, so it stays in flight like any other.
  if (call.thrown) context_.flow.fail(task, context_.failures.add_for(task, std::exchange(call.thrown, {})));
  if (call.took != nanoseconds::zero())
    launch_time_ += (std::min(call.took, 4 * slow_launch) - launch_time_) / 16;
  flying.host_time = call.took;
  flying.began = std::exchange(call.began, nullptr);
  flying.ended = std::exchange(call.ended, nullptr);
  if (lane_tracer* tracer = chosen.tracer()) tracer->end(std::exchange(call.trace_end, nullptr));
  if (call.fault) std::rethrow_exception(std::exchange(call.fault, {}));
}

void device_worker::run_body(flight& flying, lane& chosen) {
  stream_thread* thread = belongs_on_thread(*flying.task, chosen) ? threads_[chosen.index()].get() : nullptr;
  body_call& call = thread != nullptr ? thread->next_call() : own_call_;
  begin_body(flying, chosen, call);
  if (thread != nullptr) {
    thread->start();
    (void)thread->take_back();
  } else {
    call.make(flying.task->timed || !ready_.empty());
  }
  end_body(flying, chosen, call);
}

void device_worker::hand_over(flight& flying, lane& chosen) {
  stream_thread& thread = *threads_[chosen.index()];
  chosen.mark();
  begin_body(flying, chosen, thread.next_call());
  thread.next_call().is_marked = true;
  flying.point = std::numeric_limits<std::uint64_t>::max();
  for (const node_access access : flying.task->accesses()) ++replica_of(access).in_bodies;
  thread.start();
  handed_ |= 1U << chosen.index();
  // A tracer follows one body at a time.
  if (head_traits_.blocks || chosen.tracer() != nullptr || thread.pending() == stream_thread::capacity)
    full_ |= 1U << chosen.index();
}

std::pair<device_worker::flight&, body_call&> device_worker::take_back(std::size_t index) {
  stream_thread& thread = *threads_[index];
  flight& flying = flights_[index][flights_[index].size() - thread.pending()];
  body_call& call = thread.take_back();
  if (thread.pending() == 0) handed_ &= ~(1U << index);
  full_ &= ~(1U << index);
  for (const node_access access : flying.task->accesses()) --replica_of(access).in_bodies;
  return {flying, call};
}

bool device_worker::collect_bodies() {
  bool collected = false;
  for (unsigned left = handed_; left != 0; left &= left - 1) {
    const auto index = static_cast<std::size_t>(std::countr_zero(left));
    for (; pending_on(index) != 0 && threads_[index]->has_returned(); collected = true) {
      const auto [flying, call] = take_back(index);
      end_body(flying, (*lanes_)[index], call);
      end_launch(flying, (*lanes_)[index], std::exchange(call.milestone, nullptr));
    }
  }
  return collected;
}

}  // namespace sidus::detail
