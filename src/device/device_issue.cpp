// Puts one task in a device's streams.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/diagnostics.hpp"
#include "device/device_worker.hpp"

namespace sidus::detail {
namespace {

/// A task shorter than this shares its event with later ones, unless something off the device waits for it.
constexpr float short_task_ns = 30'000;
/// A successor with more accesses than this is not searched by each of its predecessors.
constexpr std::uint32_t search_limit = 64;

}  // namespace

bool device_worker::issue_head() {
  if (free_lanes() == 0) return false;
  if (!prepared_) prepare_head();
  if (!prepared_) return head_ == nullptr;
  const bool is_early = head_traits_.needs_ready_data && !head_->failed && !has_ready_data(*head_);
  // A failed fetch may have narrowed its choice of lanes.
  if ((is_early && !may_fence()) || free_lanes() == 0) return false;
  launch(take_prepared(), is_early);
  return true;
}

void device_worker::prepare_head() {
  node& task = *head_;
  const footprint needed = footprint_of(task);
  const footprint most = room();
  if (!fault_.empty()) {
    turn_away(fault_);
  } else if (needed.total > most.total) {
    turn_away(fmt::format("it needs {} bytes at once, but {} has room for {}", needed.total,
                          device_.info.name, most.total));
  } else if (needed.largest > most.largest) {
    turn_away(fmt::format("it needs a buffer of {} bytes, but the largest that {} allows has {}",
                          needed.largest, device_.info.name, most.largest));
  } else if (const failure_ptr unbound =
                 task.slow_path ? context_.flow.bind_copies(task, memory_) : nullptr) {
    reject(unbound);
  } else if (const auto [waiting, failed_input] = context_.values.gather(task, memory_); waiting) {
    head_ = nullptr;
  } else if (failed_input) {
    reject(failed_input);
  } else if (const failure_ptr vetoed = context_.flow.veto(task)) {
    reject(vetoed);
  } else if (const residency::outcome reserved = replicas_.reserve(task);
             reserved == residency::outcome::granted) {
    for (const node_access access : task.accesses()) ++replica_of(access).in_bodies;
    fetch_inputs(prepared_.emplace(flight{&task}));
  } else if (reserved == residency::outcome::refused) {
    turn_away(
        fmt::format("{} has no room for the {} bytes that it needs, though all that could be evicted was; {} "
                    "remain in use",
                    device_.info.name, needed.total, usage().used));
  }
}

device_worker::flight device_worker::take_prepared() {
  for (const node_access access : head_->accesses()) --replica_of(access).in_bodies;
  return *std::exchange(prepared_, std::nullopt);  // NOLINT(bugprone-unchecked-optional-access)
}

void device_worker::turn_away(const std::string& reason) {
  if (fault_.empty()) copier_->finish_uploads();
  if (!context_.tasks.turn_away(*head_, memory_)) return reject(context_.failures.add_for(*head_, reason));
  context_.flow.decline(*me_, *std::exchange(head_, nullptr));
}

void device_worker::reject(const failure_ptr& why) {
  if (fault_.empty()) copier_->finish_uploads();  // One may be reading the host's copy on this task's behalf.
  node& task = *std::exchange(head_, nullptr);
  context_.flow.fail(task, why);
  context_.flow.executed(*me_, task, not_timed);
}

unsigned device_worker::free_lanes() const {
  const node::device_notes notes = head_->notes();
  unsigned allowed = kind() == processor::cuda ? notes.cuda_streams : notes.opencl_streams;
  if (allowed == 0) allowed = all_streams();
  if (!head_prefers_thread()) return allowed & ~handed_;
  // The first lane's kernels are called on this thread, which meanwhile cannot feed the other lanes.
  if (std::popcount(allowed) > (head_traits_.blocks ? 1 : 2)) allowed &= ~1U;
  const bool may_queue = head_traits_.needs_ready_data && !head_traits_.blocks;
  return allowed & ~(may_queue ? full_ : handed_);
}

lane& device_worker::choose_lane() {
  node& task = *head_;
  const unsigned allowed = free_lanes();
  const auto may_use = [&](std::size_t index) { return (allowed >> index & 1U) != 0; };
  // A chain stays in one stream, where it needs no events.
  for (const node_access access : task.accesses()) {
    const replica& copy = replica_of(access);
    if (!may_use(copy.written_on)) continue;
    lane& writer = (*lanes_)[copy.written_on];
    if (copy.written_at == writer.last_point() && !writer.reached(copy.written_at)) return writer;
  }
  const auto burden = [&](std::size_t index) { return std::pair(pending_on(index), lane_load_ns_[index]); };
  auto best = static_cast<std::size_t>(std::countr_zero(allowed));
  for (std::size_t index = best + 1; index < options_.streams; ++index) {
    if (may_use(index) && burden(index) < burden(best)) best = index;
  }
  return (*lanes_)[best];
}

void device_worker::fetch(replica& copy, flight& user) {
  if (holds(*copy.of)) return;
  if (const auto [origin, source] = coherence::borrow(*copy.of); source != nullptr) {
    try {
      user.loans.push_back(source);
      copier_->copy_from(origin, *source, copy);
    } catch (const std::bad_alloc&) {
      out_of_memory();
    }
  } else {
    copier_->upload(copy);
  }
  coherence::add_holder(*copy.of, memory_);
}

void device_worker::fetch_inputs(flight& user) try {
  for (const node_access access : user.task->accesses()) {
    if (access.reads()) fetch(replica_of(access), user);
  }
} catch (const device_fault&) {
  throw;
} catch (...) {
  context_.flow.fail(*user.task, context_.failures.add_for(*user.task, std::current_exception()));
}

bool device_worker::has_ready_data(node& task) const {
  return std::ranges::all_of(task.accesses(), [&](node_access each) {
    const replica& copy = replica_of(each);
    return each.writes() ? lanes_->is_idle(copy) : lanes_->is_written(copy);
  });
}

bool device_worker::may_fence() const {
  // A fence would break a graph that a body on another thread is capturing.
  return device_.info.has_fences && head_traits_.accepts_fence && head_->ahead && handed_ == 0;
}

void device_worker::launch(flight prepared, bool fenced) {
  lane& chosen = choose_lane();
  node& task = *std::exchange(head_, nullptr);
  // From here on, a fault finds the task among the flights.
  flight& flying = flights_[chosen.index()].emplace_back(std::move(prepared));
  lane_load_ns_[chosen.index()] += task.expected_ns;
  ++flying_;
  me_->working.store(true, std::memory_order_relaxed);
  // The successors of a kernel that needs ready data mostly do too. They could follow only behind a fence,
  // which pays if the wait for this one would leave the device idle for much of the time.
  const bool is_short_chain = device_.info.has_fences && head_traits_.accepts_fence &&
                              task.expected_ns < short_task_ns && ready_.empty() && input_waits_->empty();
  flying.lets_successors_follow = !task.type->gated && (!head_traits_.needs_ready_data || is_short_chain);

  try {
    if (belongs_on_thread(task, chosen)) open_thread(chosen);
  } catch (...) {
    context_.flow.fail(task, context_.failures.add_for(task, std::current_exception()));
  }
  for (const node_access access : task.accesses()) {
    lanes_->order(chosen, replica_of(access), access.writes());
    if (access.writes() && !task.failed) context_.values.claim_device(data_of(access), memory_);
  }
  if (!task.failed) {
    if (fenced) chosen.queue().fence();
    if (should_hand_over(task, chosen)) return hand_over(flying, chosen);
    (options_.checks && task.is_users()) ? run_and_check(flying, chosen) : run_body(flying, chosen);
  }
  end_launch(flying, chosen);
}

void device_worker::end_launch(flight& flying, lane& chosen, event milestone) {
  node& task = *flying.task;
  flying.point = chosen.advance();
  if (milestone != nullptr) chosen.mark_with(milestone);
  for (const node_access access : task.accesses())
    lane_set::note_use(chosen, replica_of(access), access.writes());

  const bool awaited = serve_host_readers(task);
  if (awaited || task.expected_ns >= short_task_ns) chosen.mark();
  if (flying.lets_successors_follow) context_.flow.issued(*me_, task);
}

bool device_worker::serve_host_readers(node& task) {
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
    if (out.successor().has_device_body() || out.successor().access_count > search_limit) return;
    for (const node_access wanted : out.successor().accesses()) {
      if (wanted.reads() && produces(data_of(wanted)) && context_.values.begin_write_back(data_of(wanted))) {
        copier_->write_back(replica_of(wanted));
      }
    }
  });
  return awaited;
}

}  // namespace sidus::detail
