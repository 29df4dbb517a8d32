#include "sched/shared_queues.hpp"

#include <algorithm>
#include <optional>

namespace sidus::detail {

shared_queue& shared_queues::create(std::vector<worker_index> owners, std::vector<worker_index> thieves) {
  place_set places = 0;
  for (const worker_index who : owners) places |= only(places_.place_of(who));
  for (const worker_index who : thieves) places |= only(places_.place_of(who));

  const std::lock_guard held(creating_);
  // Workers look through all their queues, so teams with the same members share one.
  shared_queue*& known = by_members_[{owners, thieves}];
  if (known != nullptr) return *known;
  shared_queue& queue = *(known = &queues_.emplace_back(std::move(owners), std::move(thieves), places));
  const auto add_to = [&](std::atomic<const link*>& list) {
    list.store(&links_.emplace_back(link{&queue, list.load()}));
  };
  for (const worker_index who : queue.owners) add_to(worker_slots_[who].owned);
  for (const worker_index who : queue.thieves) add_to(worker_slots_[who].robbed);
  return queue;
}

void shared_queues::push(shared_queue& queue, node& task, int priority) {
  // Relaxed: arrivals only break ties.
  const std::uint64_t arrival = arrivals_.fetch_add(1, std::memory_order_relaxed);
  {
    const std::lock_guard held(queue.lock_);
    queue.tasks_.push(task, priority, arrival);
    queue.top_arrival_.store(queue.tasks_.top_arrival(), std::memory_order_relaxed);
    queue.top_priority_.store(queue.tasks_.top_priority());
  }
  summon(queue);
}

node* shared_queues::take(const offer& chosen) {
  shared_queue& queue = *chosen.queue;
  const std::lock_guard held(queue.lock_);
  if (queue.tasks_.empty() || queue.tasks_.top_priority() < chosen.priority) return nullptr;
  node& task = queue.tasks_.pop();
  if (queue.tasks_.empty()) {
    queue.top_priority_.store(no_priority);
  } else {
    queue.top_arrival_.store(queue.tasks_.top_arrival(), std::memory_order_relaxed);
    queue.top_priority_.store(queue.tasks_.top_priority());
  }
  return &task;
}

shared_queues::offer shared_queues::best(worker_index me, bool stealing) const {
  offer found;
  std::uint64_t earliest = 0;
  for (const link* at = (stealing ? worker_slots_[me].robbed : worker_slots_[me].owned).load(); at != nullptr;
       at = at->next) {
    shared_queue& queue = *at->queue;
    const std::int64_t priority = queue.top_priority_.load();
    if (priority == no_priority || priority < found.priority || !serves(me, queue)) continue;
    const std::uint64_t arrival = queue.top_arrival_.load(std::memory_order_relaxed);
    if (priority == found.priority && arrival > earliest) continue;
    if (stealing &&
        std::ranges::any_of(queue.owners, [&](worker_index who) { return is_available(who, queue); })) {
      continue;
    }
    found = {&queue, priority};
    earliest = arrival;
  }
  return found;
}

node* shared_queues::take_best(worker_index me, bool stealing) {
  for (offer found = best(me, stealing); found.queue != nullptr; found = best(me, stealing)) {
    if (node* task = take(found)) return task;
  }
  return nullptr;
}

node* shared_queues::pull(worker_index me) {
  for (;;) {
    node* task = take_best(me, false);
    if (task == nullptr) task = steal(me);
    if (task != nullptr) {
      end_idling(me);
      return task;
    }
    begin_idling(me);
    if (!has_work(me)) break;
  }
  if (worker_slots_[me].relieved.exchange(false)) {
    // It may not have seen the task that it was given, so only its next pull can show that it is idle.
    end_idling(me);
    places_.device(places_.place_of(me)).wake();
  }
  return nullptr;
}

void shared_queues::end_idling(worker_index me) {
  worker_id& mine = worker_slots_[me];
  mine.idle.store(false);
  for (const link* first : {mine.owned.load(), mine.robbed.load()}) {
    for (const link* at = first; at != nullptr; at = at->next) {
      if (at->queue->top_priority_.load() != no_priority) summon(*at->queue);
    }
  }
}

void shared_queues::relieve(memory_id device) {
  worker_slots_[places_.index_of(device)].relieved.store(true);
  end_idling(places_.index_of(device));
  places_.device(device).wake();  // Only a pull makes it idle again, and only the idle are summoned.
}

bool shared_queues::serves(worker_index who, const shared_queue& queue) const {
  return who < places_.cpu_count() || (places_.usable(queue.places) & only(places_.place_of(who))) != 0;
}

bool shared_queues::is_available(worker_index who, const shared_queue& queue) const {
  return worker_slots_[who].idle.load() && serves(who, queue);
}

void shared_queues::summon(const shared_queue& queue) {
  if (!summon_among(queue.owners, queue)) summon_among(queue.thieves, queue);
}

bool shared_queues::summon_among(std::span<const worker_index> workers, const shared_queue& queue) {
  // Every idle device is woken, since waking one costs little and it may have no room.
  bool found = false;
  for (; !workers.empty() && workers.back() >= places_.cpu_count();
       workers = workers.first(workers.size() - 1)) {
    if (!is_available(workers.back(), queue)) continue;
    places_.device(places_.place_of(workers.back())).wake();
    found = true;
  }
  std::optional<worker_index> sleeper;
  for (const worker_index who : workers) {
    if (!worker_slots_[who].idle.load()) continue;
    if (!parking_.is_asleep(who)) return true;
    if (!sleeper) sleeper = who;
  }
  if (sleeper) parking_.wake(*sleeper);
  return found || sleeper;
}

}  // namespace sidus::detail
