#include "device/task_issuer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "device/checked_call.hpp"

namespace sidus::detail {
namespace {

/// A task shorter than this shares its event with later ones, unless something off the device waits for it.
constexpr float short_task_ns = 30'000;
constexpr std::size_t large_batch = 64;
/// A task shorter than this gains nothing from a stream of its own, beside one with less than this to do.
constexpr float brief_task_ns = 15'000;
constexpr double light_load_ns = 500'000;
/// A successor with more accesses than this is not searched by each of its predecessors.
constexpr std::uint32_t search_limit = 64;

}  // namespace

bool task_issuer::issue() {
  const stream_mask free = with_.bodies.free_streams(*task_, traits_);
  if (free == 0) return false;
  if (!is_prepared_) {
    prepare();
    if (!is_prepared_) return task_ == nullptr;
    if (task_->failed) return true;  // A failed fetch narrows its choice of streams, so it starts over.
  }
  const bool is_early = traits_.needs_ready_data && !task_->failed && !has_ready_data();
  if (is_early && !may_fence()) return false;
  device_stream& chosen = choose_stream(free);
  with_.bodies.prepare_for(*task_, chosen);
  launch(chosen, with_.batches.gather(*task_, chosen, loans_), is_early);
  return true;
}

void task_issuer::prepare() {
  node& task = *task_;
  const footprint needed = footprint_of(task);
  const footprint most = with_.replicas.room();
  if (!with_.fault.empty()) {
    turn_away(with_.fault);
  } else if (needed.total > most.total) {
    turn_away(fmt::format("it needs {} bytes at once, but {} has room for {}", needed.total, with_.about.name,
                          most.total));
  } else if (needed.largest > most.largest) {
    turn_away(fmt::format("it needs a buffer of {} bytes, but the largest that {} allows has {}",
                          needed.largest, with_.about.name, most.largest));
  } else if (const failure_ptr unbound =
                 task.slow_path ? with_.flow.bind_copies(task, with_.memory) : nullptr) {
    reject(unbound);
  } else if (const auto [waiting, failed_input] = with_.values.gather(task, with_.memory); waiting) {
    task_ = nullptr;
  } else if (failed_input) {
    reject(failed_input);
  } else if (const failure_ptr vetoed = with_.flow.veto(task)) {
    reject(vetoed);
  } else if (const residency::outcome reserved = with_.replicas.reserve(task);
             reserved == residency::outcome::granted) {
    for (const node_access access : task.accesses()) ++with_.replicas.replica_of(access).in_bodies;
    is_prepared_ = true;
    fetch_inputs();
  } else if (reserved == residency::outcome::refused) {
    turn_away(
        fmt::format("{} has no room for the {} bytes that it needs, though all that could be evicted was; {} "
                    "remain in use",
                    with_.about.name, needed.total, with_.replicas.usage().used));
  }
}

void task_issuer::fetch_inputs() try {
  for (const node_access access : task_->accesses()) {
    if (access.reads()) with_.copies.fetch(with_.replicas.replica_of(access), loans_);
  }
} catch (const device_fault&) {
  throw;
} catch (...) {
  with_.flow.fail(*task_, with_.failures.add_for(*task_, std::current_exception()));
}

void task_issuer::end_preparation() {
  for (const node_access access : task_->accesses()) --with_.replicas.replica_of(access).in_bodies;
  is_prepared_ = false;
}

void task_issuer::undo_preparation() {
  if (!is_prepared_) return;
  with_.batches.undo_gathering();
  end_preparation();
  for (replica* source : loans_) --source->loans;
  loans_.clear();
}

void task_issuer::turn_away(const std::string& reason) {
  if (with_.fault.empty()) with_.copies.finish_uploads();
  if (!with_.tasks.turn_away(*task_, with_.memory)) return reject(with_.failures.add_for(*task_, reason));
  with_.flow.decline(with_.me, *std::exchange(task_, nullptr));
}

void task_issuer::reject(const failure_ptr& why) {
  with_.flow.fail(*task_, why);  // First, since after a fault in the next call the task may go elsewhere.
  // An upload may be reading the host's copy on this task's behalf.
  if (with_.fault.empty()) with_.copies.finish_uploads();
  with_.flow.executed(with_.me, *std::exchange(task_, nullptr), not_timed);
}

bool task_issuer::has_ready_data() const {
  return std::ranges::all_of(task_->accesses(), [&](node_access each) {
    const replica& copy = with_.replicas.replica_of(each);
    return each.writes() ? with_.streams.is_idle(copy) : with_.streams.is_written(copy);
  });
}

bool task_issuer::may_fence() const {
  // A fence would break a graph that a body on another thread is capturing.
  return with_.about.has_fences && traits_.accepts_fence && task_->ahead && !with_.bodies.has_handed_any();
}

device_stream& task_issuer::choose_stream(stream_mask free) const {
  const auto may_use = [&](std::size_t index) { return (free >> index & 1U) != 0; };
  // A chain stays in one stream, where it needs no events.
  for (const node_access access : task_->accesses()) {
    const replica& copy = with_.replicas.replica_of(access);
    if (!may_use(copy.written_on)) continue;
    device_stream& writer = with_.streams[copy.written_on];
    if (copy.written_at == writer.last_point() && !writer.reached(copy.written_at)) return writer;
  }
  // So does a task that is over about as soon as an event would be, unless long ones are in its way.
  for (const node_access access :
       task_->expected_ns < brief_task_ns ? task_->accesses() : std::span<node_access>()) {
    const replica& copy = with_.replicas.replica_of(access);
    if (may_use(copy.written_on) && !with_.streams.is_written(copy) &&
        with_.flights.load_ns(copy.written_on) < light_load_ns)
      return with_.streams[copy.written_on];
  }
  const auto burden = [&](std::size_t index) {
    return std::pair(with_.bodies.pending_on(index), with_.flights.load_ns(index));
  };
  auto best = static_cast<std::size_t>(std::countr_zero(free));
  for (std::size_t index = best + 1; index < with_.streams.compute_count(); ++index) {
    if (may_use(index) && burden(index) < burden(best)) best = index;
  }
  return with_.streams[best];
}

void task_issuer::launch(device_stream& chosen, task_batch* batch, bool fenced) {
  end_preparation();
  node& task = *std::exchange(task_, nullptr);
  // From here on, a fault finds the task among the flights.
  flight& flying = with_.flights.add(task, chosen.index(), batch);
  for (node* companion : flying.tasks().subspan(1)) {
    for (const node_access access : companion->accesses()) --with_.replicas.replica_of(access).in_bodies;
  }
  if (!loans_.empty()) flying.loans.swap(loans_);
  with_.me.working.store(true, std::memory_order_relaxed);
  // A large batch is a sign that more tasks are on their way.
  const bool has_backlog = with_.selector.has_waiting_tasks() || flying.tasks().size() >= large_batch;
  // The successors of a kernel that needs ready data mostly do too. They could follow only behind a fence,
  // which pays if the wait for this one would leave the device idle for much of the time.
  const bool is_short_chain = traits_.accepts_fence && with_.about.has_fences &&
                              task.expected_ns < short_task_ns && !has_backlog &&
                              !with_.selector.waits_for_inputs();
  flying.lets_successors_follow = !traits_.needs_ready_data || is_short_chain;

  for (node* each : flying.tasks()) {
    for (const node_access access : each->accesses()) {
      with_.streams.order(chosen, with_.replicas.replica_of(access), access.writes());
      if (access.writes() && !each->failed) with_.values.claim_device(data_of(access), with_.memory);
    }
  }
  if (!task.failed) {
    if (fenced) chosen.queue().fence();
    if (with_.bodies.should_hand_over(task, traits_, chosen, has_backlog))
      return with_.bodies.hand_over(flying, traits_, chosen);
    if (checks_ && task.is_users()) {
      call_and_check(flying, chosen, has_backlog);
    } else {
      with_.bodies.call(flying, chosen, has_backlog);
    }
  }
  end_launch(flying, chosen, nullptr);
}

void task_issuer::call_and_check(flight& flying, device_stream& chosen, bool has_backlog) {
  const auto call = [&] {
    if (!std::ranges::all_of(flying.tasks(), [](const node* each) { return each->failed; }))
      with_.bodies.call(flying, chosen, has_backlog);
  };
  call_checked(flying.tasks(), with_.replicas, chosen.queue(), call,
               [&](node& task, const std::exception_ptr& found) {
                 with_.flow.fail(task, with_.failures.add_for(task, found));
               });
}

bool task_issuer::collect_bodies() {
  for (bool collected = false;; collected = true) {
    const auto [flying, used, milestone] = with_.bodies.collect();
    if (flying == nullptr) return collected;
    end_launch(*flying, *used, milestone);
  }
}

void task_issuer::end_launch(flight& flying, device_stream& chosen, event milestone) {
  flying.point = chosen.advance();
  if (milestone != nullptr) chosen.mark_with(milestone);
  bool awaited = false;
  for (node* task : flying.tasks()) {
    for (const node_access access : task->accesses())
      stream_set::note_use(chosen, with_.replicas.replica_of(access), access.writes());
    awaited = serve_host_readers(*task) || awaited;
  }

  if (awaited || flying.expected_ns >= short_task_ns) chosen.mark();
  if (flying.tasks().size() > 1) {
    with_.batches.defer_successors(*flying.batch);
  } else if (flying.lets_successors_follow) {
    with_.flow.issued(with_.me, *flying.task);
  }
}

bool task_issuer::serve_host_readers(node& task) {
  bool awaited = task.type->callback != nullptr;
  // A commuter's value is not the last, and its successors may be anywhere.
  const auto produces = [&](const data& target) {
    return std::ranges::any_of(task.accesses(), [&](node_access mine) {
      return mine.writes() && !mine.commutes() && &mine.target() == &target;
    });
  };
  current_edges(task).for_each([&](edge out) {
    if (out.runs_ahead()) return;
    awaited = true;
    if (out.successor().is(node_kind::event)) return;  // It leaves its values where they are.
    if (out.successor().has_device_body() || out.successor().access_count > search_limit) return;
    for (const node_access wanted : out.successor().accesses()) {
      if (wanted.reads() && produces(data_of(wanted)) && with_.values.begin_write_back(data_of(wanted)))
        with_.copies.write_back(with_.replicas.replica_of(wanted));
    }
  });
  return awaited;
}

}  // namespace sidus::detail
