#include "device/body_caller.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <system_error>

#include "machine/binding.hpp"

namespace sidus::detail {
namespace {

/// Whether other tasks may be issued while the body runs. Reducers share the device's private copy.
bool may_overlap(node& task, const kernel_traits& traits) {
  return task.is_users() && !traits.exclusive && std::ranges::none_of(task.accesses(), &node_access::reduces);
}

}  // namespace

body_caller::body_caller(const collaborators& with, const device_options& options)
    : with_(with),
      options_(options),
      kind_(with.device.info.kind),
      all_streams_((1U << options.streams) - 1),
      threads_(options.streams) {}

stream_mask body_caller::busy_streams(node& task, const kernel_traits& traits) const {
  if (!with_.flights.has_room()) return with_.flights.used_streams();
  // A kernel that blocks may wait for a successor of a task whose callback its thread has yet to call.
  if (traits.blocks) return handed_ | owed_callbacks_;
  const bool may_queue =
      traits.needs_ready_data && !options_.checks && !task.failed && may_overlap(task, traits);
  return may_queue ? full_ : handed_;
}

void body_caller::open_thread(std::size_t index) {
  if (threads_[index]) return;
  threads_[index] = std::make_unique<stream_thread>([this, index, engine_worker = current_worker] {
    become_runtime_thread(fmt::format("sidus-stream{}", index), options_.lent.cpus);
    (void)with_.threads.mine();
    current_worker = engine_worker;
    own_stream_index = static_cast<unsigned>(index);
    with_.device.start();
  });
}

void body_caller::open_thread_or_fail(node& task, std::size_t index) try { open_thread(index); } catch (...) {
  with_.flow.fail(task, with_.failures.add_for(task, std::current_exception()));
}

bool body_caller::finds_thread(node& task, const kernel_traits& traits, const device_stream& chosen) {
  if (options_.threading == stream_threading::never || options_.checks) return false;
  if (always_uses_threads()) return may_overlap(task, traits);
  // A C program may count on one thread for all the workers of a device, as StarPU has by default.
  if (task.type->origin == node_origin::c_program) return false;
  const int idle_cores = options_.lent.count - static_cast<int>(with_.parking_slots.awake());
  if (std::popcount(handed_) >= idle_cores / options_.lent.borrowers || !may_overlap(task, traits))
    return false;
  try {
    open_thread(chosen.index());
  } catch (const std::system_error&) {
    return false;
  }
  return true;
}

void body_caller::bind_batch(task_batch& batch, const device_stream& chosen) const {
  batch.body = batch.tasks.front()->type->batches[static_cast<std::size_t>(kind_)];
  batch.arrays->begin(chosen.queue());
  batch.closures.clear();
  batch.bindings.clear();
  for (node* task : batch.tasks) {
    if (task->failed) continue;
    batch.closures.push_back(task->closure());
    for (const node_access access : task->accesses())
      batch.bindings.push_back(&with_.replicas.replica_of(access).copy);
  }
}

void body_caller::count_in_bodies(const flight& flying, int change) const {
  for (node* task : flying.tasks()) {
    for (const node_access access : task->accesses()) with_.replicas.replica_of(access).in_bodies += change;
  }
}

void body_caller::begin_body(const flight& flying, device_stream& chosen, body_call& made) {
  node& task = *flying.task;
  if (stream_tracer* tracer = chosen.tracer()) tracer->begin(flying.tasks(), with_.memory);
  made.task = &task;
  made.body = task.type->bodies[static_cast<std::size_t>(kind_)];
  made.closure = task.closure();
  made.queue = task.type->is_internal() ? &chosen.queue() : chosen.body_queue();
  made.took = {};
  made.line = &chosen.queue();
  made.is_measured = task.timed || (flying.batch != nullptr && flying.batch->is_timed);
  made.is_traced = chosen.tracer() != nullptr;
  made.is_marked = false;
  made.batch = flying.tasks().size() > 1 || made.body == nullptr ? flying.batch : nullptr;
  if (made.batch != nullptr) return bind_batch(*flying.batch, chosen);
  made.bindings.clear();
  for (const node_access access : task.accesses())
    made.bindings.push_back(&with_.replicas.replica_of(access).copy);
}

void body_caller::end_body(flight& flying, device_stream& chosen, body_call& made) {
  node& task = *flying.task;
  // It may have enqueued work before it threw, so it stays in flight like any other.
  if (const std::exception_ptr thrown = std::exchange(made.thrown, {})) {
    for (node* each : flying.tasks()) {
      if (each == &task || !each->failed) with_.flow.fail(*each, with_.failures.add_for(*each, thrown));
    }
  }
  if (made.took != nanoseconds::zero())
    launch_time_ += (std::min(made.took, 4 * slow_launch) - launch_time_) / 16;
  flying.host_time = made.took;
  flying.began = std::exchange(made.began, nullptr);
  flying.ended = std::exchange(made.ended, nullptr);
  if (always_uses_threads() && task.type->origin == node_origin::c_program && task.calls_back()) {
    flying.finishes_on_thread = true;
    ++callbacks_owed_on_[chosen.index()];
    owed_callbacks_ |= 1U << chosen.index();
  }
  if (stream_tracer* tracer = chosen.tracer()) tracer->end(std::exchange(made.trace_end, nullptr));
  if (made.fault) std::rethrow_exception(std::exchange(made.fault, {}));
}

void body_caller::call(flight& flying, device_stream& chosen, bool has_backlog) {
  stream_thread* thread = always_uses_threads() ? threads_[chosen.index()].get() : nullptr;
  body_call& made = thread != nullptr ? thread->next_call() : own_call_;
  begin_body(flying, chosen, made);
  if (thread != nullptr) {
    thread->start();
    (void)thread->take_back();
  } else {
    made.make(made.is_measured || has_backlog);
  }
  end_body(flying, chosen, made);
}

void body_caller::hand_over(flight& flying, const kernel_traits& traits, device_stream& chosen) {
  stream_thread& thread = *threads_[chosen.index()];
  chosen.mark();
  begin_body(flying, chosen, thread.next_call());
  thread.next_call().is_marked = true;
  flying.point = std::numeric_limits<std::uint64_t>::max();
  count_in_bodies(flying, 1);
  thread.start();
  handed_ |= 1U << chosen.index();
  // A tracer follows one body at a time.
  if (traits.blocks || chosen.tracer() != nullptr || thread.pending() == stream_thread::capacity)
    full_ |= 1U << chosen.index();
}

std::pair<flight&, body_call&> body_caller::take_back(std::size_t index) {
  stream_thread& thread = *threads_[index];
  flight& flying = with_.flights.first_of_last(thread.pending(), index);
  body_call& made = thread.take_back();
  if (thread.pending() == 0) handed_ &= ~(1U << index);
  full_ &= ~(1U << index);
  count_in_bodies(flying, -1);
  return {flying, made};
}

body_caller::returned_body body_caller::collect() {
  for (stream_mask left = handed_; left != 0; left &= left - 1) {
    const auto index = static_cast<std::size_t>(std::countr_zero(left));
    if (!threads_[index]->has_returned()) continue;
    const auto [flying, made] = take_back(index);
    end_body(flying, with_.streams[index], made);
    return {&flying, &with_.streams[index], std::exchange(made.milestone, nullptr)};
  }
  return {};
}

void body_caller::abandon() {
  while (handed_ != 0) take_back(static_cast<std::size_t>(std::countr_zero(handed_))).second.drop_events();
}

void body_caller::finish_on_thread(const ended_flight& over) {
  if (--callbacks_owed_on_[over.stream_index] == 0) owed_callbacks_ &= ~(1U << over.stream_index);
  threads_[over.stream_index]->post(
      [this, &task = over.task, took = over.took] { with_.flow.executed(with_.threads.mine(), task, took); });
}

}  // namespace sidus::detail
