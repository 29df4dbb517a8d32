// The compiled half of futures, and of a body's own data.

#include <fmt/core.h>

#include <sidus/sidus.hpp>
#include <thread>

#include "base/diagnostics.hpp"
#include "runtime/engine.hpp"
#include "runtime/engine_directory.hpp"

namespace sidus::detail {
namespace {

bool has_flag(const outcome& awaited, std::uint32_t flag) {
  // Acquire: whoever sees that a call has ended sees its result.
  return (awaited.flags.load(std::memory_order_acquire) & flag) != 0;
}

/// The body that forked a call, if this thread is in it. Once the call has ended, a later body may have that
/// one's address.
running_task* as_parent(const outcome& call) {
  running_task* const body = running_task::current();
  return body != nullptr && body == call.parent && body->forked.number == call.parents_number ? body
                                                                                              : nullptr;
}

/// Nothing wakes any other thread for a forked call, so it looks now and then.
void nap_until_ended(const outcome& call) {
  while (!has_flag(call, outcome::ended)) std::this_thread::sleep_for(microseconds(100));
}

[[noreturn]] void refuse_strangers_call(const outcome& call, std::source_location where) {
  misuse(where,
         fmt::format("\"{}\"{} has yet to end, and another body spawned it; a body may wait only for its "
                     "own children, and give only their futures to tasks",
                     call.name, describe_site(call.where)));
}

/// Waits for a call that has a node of its own, if this thread may.
void settle_submitted_call(outcome& call, bool is_unwinding) {
  const auto running = find_engine(door::runtime_of(call.producer));
  if (!running || !running->waits().may_wait()) return;
  const task_ref runner = ref_of(call.producer);
  if (is_unwinding) running->flow().cancellations().cancel(runner, call.where);
  const watched_wait watched(running->stalls(), "the destructor of a future", call.where);
  running->waits().for_task(runner);
  const failure_ptr why = is_unwinding ? running->failures().failure_of(runner) : nullptr;
  // The exception in flight is the failure that the program hears of, unless it may be a mere cancellation.
  if (why && (why->is_cancellation() || !running->flow().cancellations().of_all())) why->reported = true;
}

void settle_forked_call(outcome& call, bool is_unwinding) {
  running_task* const parent = as_parent(call);
  if (!has_flag(call, outcome::ended)) {
    if (is_unwinding) call.flags.fetch_or(outcome::cancelled);
    if (parent != nullptr) parent->forked.owner->join(*parent, call);
    if (this_thread.inside_runtime && parent == nullptr) return;
    nap_until_ended(call);
  }
  // What the call has captured or returned may refer to the caller's variables, so a thief must not destroy
  // it.
  for (spinner spin; !has_flag(call, outcome::given_to_task) && call.owners.load() != 1;) spin.pause();

  if (!call.why || has_flag(call, outcome::heard)) return;
  const bool is_cancellation = call.why->is_cancellation();
  if (is_cancellation && (is_unwinding || has_flag(call, outcome::cancelled))) {
    // The program has no use for the call, but is still to hear that everything was cancelled.
    if (parent != nullptr && call.why != parent->forked.owner->general_cancellation())
      call.why->reported = true;
    return;
  }
  // The exception in flight is the failure that the program hears of.
  if (is_unwinding) call.why->reported = true;
  if (parent == nullptr) return;
  std::unique_ptr<dropped_calls>& dropped = parent->forked.dropped;
  if (!dropped) dropped = std::make_unique<dropped_calls>();
  keep_gravest(is_unwinding ? dropped->during_unwinding : dropped->unheard, call.why);
}

}  // namespace

void* outcome::operator new(std::size_t bytes) {  // NOLINT(*-new-delete-overloads)
  if (bytes > outcome_cache::block_bytes) return ::operator new(bytes);
  thread_state* const mine = this_thread.home_state;
  return mine != nullptr ? mine->spare_outcomes.take() : ::operator new(outcome_cache::block_bytes);
}

void outcome::operator delete(void* block, std::size_t bytes) noexcept {
  thread_state* const mine = this_thread.home_state;
  if (bytes > outcome_cache::block_bytes || mine == nullptr) return ::operator delete(block);
  mine->spare_outcomes.give(block);
}

void start_call(engine& runtime, outcome& fresh) {
  fresh.exceptions_at_start = std::uncaught_exceptions();
  if (running_task* const body = runtime.forks().forking_body()) return runtime.forks().fork(*body, fresh);
  if (!runtime.waits().may_wait()) return runtime.forks().run_alone(fresh);
  require_not_recording(runtime.threads().mine(), label("spawn()", fresh.where));
  runtime.pace().before_task(label(fresh.name, fresh.where));
  runtime.forks().submit(fresh);
}

void await(outcome* awaited, std::source_location where) {
  if (awaited == nullptr) refuse_future("is empty or moved-from", where);
  if (!awaited->is_forked) {
    awaited->producer.wait(where);
  } else if (!has_flag(*awaited, outcome::ended)) {
    if (running_task* const parent = as_parent(*awaited)) {
      parent->forked.owner->join(*parent, *awaited);
    } else {
      if (this_thread.inside_runtime) refuse_strangers_call(*awaited, where);
      nap_until_ended(*awaited);
    }
  }
  if (!awaited->why) return;
  awaited->flags.fetch_or(outcome::heard);
  failure_log::throw_for_future(awaited->why, false);
}

void require_success(const outcome& ended) {
  if (ended.is_forked) {
    if (ended.why) failure_log::pass_on(ended.why);
    return;
  }
  const auto running = find_engine(door::runtime_of(ended.producer));
  if (const failure_ptr why = running ? running->failures().failure_of(ref_of(ended.producer)) : nullptr)
    failure_log::pass_on(why);
}

void refuse_future(const char* problem, std::source_location where) {
  misuse(where, fmt::format("the future {}", problem));
}

task task_of(outcome* awaited, std::source_location where) {
  if (awaited == nullptr) refuse_future("is empty or moved-from", where);
  task producer;
  if (!awaited->is_forked) {
    producer = awaited->producer;
  } else if (!has_flag(*awaited, outcome::ended)) {
    running_task* const parent = as_parent(*awaited);
    if (parent == nullptr) refuse_strangers_call(*awaited, where);
    producer = parent->forked.owner->follow(*awaited);
  }
  awaited->flags.fetch_or(outcome::given_to_task);
  return producer;
}

bool has_ended(const outcome& awaited) {
  return awaited.is_forked ? has_flag(awaited, outcome::ended) : awaited.producer.done();
}

void cancel(outcome& unwanted, std::source_location where) {
  if (!unwanted.is_forked) return unwanted.producer.cancel(where);
  unwanted.flags.fetch_or(outcome::cancelled);
}

void drop_future(outcome& awaited) noexcept try {
  const bool is_settled = awaited.is_forked ? has_flag(awaited, outcome::ended) && !awaited.why &&
                                                  awaited.owners.load(std::memory_order_relaxed) == 1
                                            : !awaited.is_call;
  if (!is_settled) [[unlikely]] {
    const bool is_unwinding = std::uncaught_exceptions() > awaited.exceptions_at_start;
    if (is_unwinding || !has_flag(awaited, outcome::given_to_task))
      (awaited.is_forked ? settle_forked_call : settle_submitted_call)(awaited, is_unwinding);
  }
  disown(awaited);
} catch (const std::bad_alloc&) {
  out_of_memory();
} catch (const error&) {
  // This is a forked child, where the call will never run.
}

data* own_data_at(const binding& seen, std::size_t rank, std::size_t element_bytes,
                  std::source_location where) {
  running_task* const body = running_task::current();
  if (body != nullptr && body->is_body && body->call == nullptr && body->task.place == memory_id::host) {
    for (const node_access access : body->task.accesses()) {
      data& own = data_of(access);
      if (access.repeats() || access.reduces() || access.is_scratch()) continue;
      if (own.host.address == seen.address && own.shape.rank() == rank &&
          own.shape.element_bytes() == element_bytes &&
          std::equal(seen.extents, seen.extents + rank, own.shape.extents()) &&
          std::equal(seen.strides, seen.strides + rank, own.shape.strides())) {
        body->names_views = true;
        return &own;
      }
    }
  }
  misuse(
      where,
      "a view names data only in the CPU body that got it from read(), write(), read_write() or commute(), "
      "and not in that body's calls or loops; to name a part of it, use partition()");
}

partition_parts partition_own_data(data& whole, std::span<const cut> cuts, std::source_location where) {
  return whole.owner->handles().partition_for_body(whole, cuts, where);
}

}  // namespace sidus::detail
