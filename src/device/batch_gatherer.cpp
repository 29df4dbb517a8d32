#include "device/batch_gatherer.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "device/cache_warming.hpp"

namespace sidus::detail {
namespace {

/// A batch takes at most this share of the device's memory, so that copies for the next overlap it.
constexpr std::size_t memory_fraction = 4;
/// The search for companions ends after this many that cannot join.
constexpr std::size_t most_passed_over = 32;
/// The checking mode keeps copies of the data of all the tasks of a batch.
constexpr std::size_t most_checked_tasks = 8;

/// Reducers share the device's private copy.
bool stays_alone(node& task) {
  return task.failed || std::ranges::any_of(task.accesses(), &node_access::reduces);
}

/// Gives `visit` the stream and the point of each earlier use of a replica that conflicts with a new one.
template <class Visit>
void for_each_conflict(const replica& copy, bool writes, std::size_t streams, Visit visit) {
  visit(copy.written_on, copy.written_at);
  if (!writes) return;
  for (std::size_t index = 0; index != streams; ++index) {
    if (copy.read_at[index] != 0) visit(index, copy.read_at[index]);
  }
}

}  // namespace

task_batch& batch_gatherer::gather_alike(node& leader, const device_stream& chosen,
                                         std::vector<replica*>& loans) {
  if (spare_.empty()) spare_.push_back(&batches_.emplace_back());
  task_batch& batch = *(open_ = spare_.back());
  spare_.pop_back();
  if (!batch.arrays) batch.arrays = std::make_unique<device_arrays>(with_.device);
  batch.tasks.assign(1, &leader);
  batch.queue = &with_.selector.queues().begin_batch(leader);
  if (const std::size_t most = most_tasks(leader); most > 1) add_companions(most, chosen, loans);
  batch.is_timed = batch.tasks.size() > 1 || batch.queue->limit() == 1;
  return *std::exchange(open_, nullptr);
}

std::size_t batch_gatherer::most_tasks(node& leader) const {
  if (stays_alone(leader)) return 1;
  const std::size_t bytes = std::max<std::size_t>(footprint_of(leader).total, 1);
  const std::size_t most =
      std::min(open_->queue->limit(), with_.replicas.room().total / memory_fraction / bytes);
  return checks_ ? std::min(most, most_checked_tasks) : most;
}

void batch_gatherer::add_companions(std::size_t most, const device_stream& chosen,
                                    std::vector<replica*>& loans) {
  awaited_ = {};
  awaited_[chosen.index()] = std::numeric_limits<std::uint64_t>::max();
  if (!commuted_.empty()) commuted_.clear();
  note_member(*open_->tasks.front());

  with_.selector.queues().open(*open_->queue);
  while (open_->tasks.size() < most && passed_over_.size() < most_passed_over) {
    if (candidates_.empty() && !take_candidates(most - open_->tasks.size())) break;
    node& task = *passed_over_.emplace_back(candidates_.back());
    candidates_.pop_back();
    if (consider(task, loans) == verdict::no_room) break;
  }
  close_queue();
}

bool batch_gatherer::take_candidates(std::size_t most) {
  while (candidates_.size() < std::min(most, warming_stride)) {
    node* const task = with_.selector.next_alike(*open_->queue);
    if (task == nullptr) break;
    warm_node(*task);
    candidates_.push_back(task);
  }
  warm_replicas(candidates_, with_.memory);
  std::ranges::reverse(candidates_);
  return !candidates_.empty();
}

void batch_gatherer::close_queue() {
  for (std::vector<node*>* left : {&passed_over_, &candidates_}) {
    for (node* task : *left) batch_queues::put_back(*open_->queue, *task);
    left->clear();
  }
  with_.selector.queues().close(*open_->queue);
}

batch_gatherer::verdict batch_gatherer::consider(node& task, std::vector<replica*>& loans) {
  if (stays_alone(task) || shares_commuted_handle(task)) return verdict::passed_over;
  const bool is_less_urgent = task.priority < open_->tasks.front()->priority;
  if (is_less_urgent && adds_wait(task)) return verdict::passed_over;

  if (task.slow_path && with_.flow.bind_copies(task, with_.memory) != nullptr) return verdict::passed_over;
  const auto [waiting, failed_input] = with_.values.gather(task, with_.memory);
  if (waiting) {
    passed_over_.pop_back();
  } else if (failed_input) {
    return verdict::passed_over;  // It is skipped in its own turn.
  } else if (const failure_ptr vetoed = with_.flow.veto(task)) {
    with_.flow.fail(task, vetoed);  // First, since a fault in the next call puts the task back.
    with_.copies.finish_uploads();  // An upload may be reading the host's copy on this task's behalf.
    passed_over_.pop_back();
    with_.flow.executed(with_.me, task, not_timed);
  } else if (with_.replicas.reserve(task) == residency::outcome::granted) {
    passed_over_.pop_back();
    join(task, loans);
    if (!is_less_urgent) note_member(task);
  } else {
    return verdict::no_room;
  }
  return verdict::taken;
}

void batch_gatherer::join(node& task, std::vector<replica*>& loans) {
  open_->tasks.push_back(&task);
  for (const node_access access : task.accesses()) {
    ++with_.replicas.replica_of(access).in_bodies;
    if (access.commutes()) commuted_.insert(&data_of(access));
  }
  try {
    for (const node_access access : task.accesses()) {
      if (access.reads()) with_.copies.fetch(with_.replicas.replica_of(access), loans);
    }
  } catch (const device_fault&) {
    throw;
  } catch (...) {
    // It stays in the batch, which ends only after the copies that it has started.
    with_.flow.fail(task, with_.failures.add_for(task, std::current_exception()));
  }
}

void batch_gatherer::note_member(node& task) {
  for (const node_access access : task.accesses()) {
    if (access.commutes()) commuted_.insert(&data_of(access));
    for_each_conflict(
        with_.replicas.replica_of(access), access.writes(), with_.streams.compute_count() + 2,
        [&](std::size_t index, std::uint64_t point) { awaited_[index] = std::max(awaited_[index], point); });
  }
}

bool batch_gatherer::adds_wait(node& task) const {
  bool adds = false;
  for (const node_access access : task.accesses()) {
    const data& target = data_of(access);
    if (access.reads() && (target.status.load(std::memory_order_acquire) & status_bit(with_.memory)) == 0)
      return true;
    const replica* copy = with_.replicas.replica_of(target);
    if (copy == nullptr) continue;
    for_each_conflict(*copy, access.writes(), with_.streams.compute_count() + 2,
                      [&](std::size_t index, std::uint64_t point) {
                        adds = adds || (point > awaited_[index] && !with_.streams[index].reached(point));
                      });
  }
  return adds;
}

bool batch_gatherer::shares_commuted_handle(node& task) const {
  return !commuted_.empty() && std::ranges::any_of(task.accesses(), [&](node_access each) {
    return each.commutes() && commuted_.contains(&data_of(each));
  });
}

void batch_gatherer::undo_gathering() {
  if (open_ == nullptr) return;
  for (node* companion : std::span(open_->tasks).subspan(1)) {
    for (const node_access access : companion->accesses()) --with_.replicas.replica_of(access).in_bodies;
    passed_over_.push_back(companion);
  }
  close_queue();
  recycle(*std::exchange(open_, nullptr));
}

bool batch_gatherer::let_successors_follow() {
  if (deferred_.empty()) return false;
  for (const task_batch* batch : deferred_)
    for_each_with_warm_successors(batch->tasks, [&](node& task) { with_.flow.issued(with_.me, task); });
  deferred_.clear();
  return true;
}

void batch_gatherer::finish(const ended_flight& over) {
  task_batch& batch = *over.batch;
  std::erase(deferred_, &batch);
  if (over.took != not_timed) batch.queue->learn(batch.tasks.size(), over.took);
  const nanoseconds share = over.took != not_timed ? over.took / std::ssize(batch.tasks) : not_timed;
  // The model hears of the share only once, since one measurement is not many. A task on the slow path may be
  // timed for the meters of its handles, which want every task's.
  bool has_told_model = false;
  for_each_with_warm_successors(batch.tasks, [&](node& task) {
    const bool tells = task.timed && !task.failed && (!std::exchange(has_told_model, true) || task.slow_path);
    with_.flow.executed(with_.me, task, tells ? share : not_timed);
  });
  recycle(batch);
}

void batch_gatherer::recycle(task_batch& batch) {
  with_.selector.queues().end_batch(*batch.queue);
  spare_.push_back(&batch);
}

}  // namespace sidus::detail
