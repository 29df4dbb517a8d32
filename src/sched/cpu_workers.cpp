#include "sched/cpu_workers.hpp"

#include <fmt/core.h>

#include <array>
#include <mutex>

#include "base/diagnostics.hpp"
#include "machine/binding.hpp"
#include "sched/worker_stack.hpp"

namespace sidus::detail {
namespace {

/// All the workers together sweep the queues about this often.
constexpr nanoseconds sweep_spacing{250};
constexpr std::size_t steal_limit = 32;
/// Stealing tasks shorter than this a few at a time costs their producer more than it saves, so after such a
/// steal a worker sweeps less often, by up to this factor.
constexpr nanoseconds tiny_task{1000};
constexpr unsigned reluctance_limit = 8;
/// A worker with work of its own still looks at the others' now and then, so that none starves.
constexpr unsigned fairness_period = 128;
/// Each look may start another recursion on top of the one under way, so under a tall stack they are rarer.
constexpr std::size_t tall_stack = 1024;
constexpr unsigned rare_fairness_period = 64 * fairness_period;
/// A worker that runs a chain of successors looks at the clock after this many, and lets other tasks have
/// their turn if the chain has had this long.
constexpr unsigned chain_steps = 32;
constexpr microseconds chain_turn{2'000};
/// While shared queues keep a worker busy, one task in this many is a plain one. Likewise, a busy
/// worker pops a program's policy this often.
constexpr unsigned sharing_period = 4;

/// The delay beyond that begins at a `nap`, and stops doubling at some seconds.
constexpr unsigned most_started_in_waits = 24, most_delay_doublings = 15;

constexpr microseconds spin_limit{100};
constexpr microseconds polling_limit_on_shared_core{5'000};
constexpr microseconds polling_limit{100'000};
/// Offering the core takes as long as a small message, so a poller whose core nobody seems to want does so
/// only after this long without work.
constexpr microseconds yield_period{20};
constexpr microseconds nap{200};
constexpr int naps_before_sleep = 10;

}  // namespace

class cpu_workers::worker final : public worker_loop {
 public:
  worker(cpu_workers& pool, std::size_t index, const thread_plan& plan)
      : pool_(pool), index_(index), plan_(plan), me_(pool.room_.threads.mine()), duty_(pool.progress_) {
    me_.polls = true;
    me_.worker = index;
    me_.loop = this;
    me_.numa_node.store(plan.numa_node, std::memory_order_relaxed);
    current_worker = {processor::cpu, static_cast<int>(index)};
  }

  void run() {
    while (node* task = next()) run_chain(task);
    duty_.resign();
  }

  void work_until(const awaited_condition& awaited, std::uint64_t& first_subtask) override {
    const awaited_condition* const outer = std::exchange(awaited_, &awaited);
    while (!awaited.holds()) {
      if (node* subtask = me_.recursion.pop_newest(first_subtask)) {
        run_chain(subtask);
      } else if (node* other = awaited.is_under_way || may_start_another() ? next() : nullptr) {
        if (first_subtask != ~std::uint64_t{0}) first_subtask = std::min(first_subtask, me_.recursion.end());
        const unsigned before = me_.started_in_waits;
        if (!awaited.is_under_way) ++me_.started_in_waits;
        run_chain(other);
        me_.started_in_waits = before;
      }
    }
    duty_.resign();
    awaited_ = outer;
    if (outer == nullptr) me_.shared_subtasks = 0;
    me_.working.store(true, std::memory_order_relaxed);
  }

 private:
  [[gnu::always_inline]] void run_chain(node* task) {
    me_.working.store(true, std::memory_order_relaxed);
    for (unsigned steps = 1; task != nullptr; ++steps) {
      if (pool_.room_.is_paused()) [[unlikely]]
        sit_out_pause(true);
      if (pool_.homes_) numa_homes::note_use(*task, plan_.numa_node);
      task = pool_.flow_.run_on_cpu(me_, *task);
      pool_.progress_.poll_if_posted(me_);
      if (task != nullptr && ((shares() && !may_keep(*task)) || pool_.room_.is_paused() || is_wait_over() ||
                              (steps % chain_steps == 0 && gives_way(steps))))
        pool_.push(me_, *std::exchange(task, nullptr));
    }
  }

  /// For a worker whose body waits. Returns false if the wait is over instead.
  [[nodiscard]] bool may_start_another() {
    if (me_.shared_subtasks != 0) {
      --me_.shared_subtasks;
      return true;
    }
    if (me_.started_in_waits < most_started_in_waits) return true;
    duty_.resign();
    me_.working.store(false, std::memory_order_relaxed);
    const unsigned doublings = std::min(me_.started_in_waits - most_started_in_waits, most_delay_doublings);
    const clock::time_point due = clock::now() + nap * (1U << doublings);
    if (awaited_->ask_for_ring) awaited_->ask_for_ring();
    do {
      const std::uint32_t ticket = pool_.room_.news.ticket();
      if (is_wait_over()) return false;
      pool_.room_.news.sleep_for(ticket, nap);
    } while (pool_.room_.threads.any_working() && clock::now() < due);
    return !is_wait_over();
  }

  [[nodiscard]] bool is_wait_over() const { return awaited_ != nullptr && awaited_->holds(); }
  [[nodiscard]] bool shares() const { return pool_.shared_.owns_any(index_); }
  [[nodiscard]] bool is_asked() const { return pool_.policies_.is_asked(index_); }
  [[nodiscard]] shared_queues::offer best_shared() const {
    return shares() ? pool_.shared_.best_owned(index_) : shared_queues::offer{};
  }

  /// Others can run a plain successor, so it gives way to a task that they cannot.
  [[nodiscard]] bool may_keep(node& successor) const {
    const auto [queue, priority] = best_shared();
    if (priority > successor.priority || (priority == successor.priority && queue->thieves.empty()))
      return false;
    const int home = pool_.homes_ ? pool_.homes_->home_of(successor) : unknown_node;
    return home == unknown_node || home == plan_.numa_node;
  }

  [[nodiscard]] bool gives_way(unsigned steps) {
    const clock::time_point now = clock::now();
    if (steps == chain_steps) chain_began_ = now;
    if (now - chain_began_ < chain_turn) return false;
    chain_began_ = now;
    if (!has_work()) return false;
    picks_ += fairness_period - 1 - picks_ % fairness_period;
    return true;
  }

  /// Takes a task that this worker's own would keep waiting. The victims take turns.
  node* overlooked_work() {
    if (picks_ % rare_fairness_period != 0 && me_.recursion.size() > tall_stack) return nullptr;
    if (pool_.top_priority_.load(std::memory_order_relaxed) > 0 || best_shared().priority > 0) return nullptr;
    const thread_state* const first = last_victim_;
    do {
      last_victim_ = after(*last_victim_);
      // A worker with a stack would not get to a batch, nor to its own queue.
      node* task = !me_.recursion.empty() ? last_victim_->ready.pop()
                   : last_victim_ != &me_ ? steal_from(*last_victim_)
                                          : nullptr;
      if (task != nullptr) return task;
    } while (last_victim_ != first);
    return nullptr;
  }

  void sit_out_pause(bool has_task) {
    me_.working.store(false, std::memory_order_relaxed);
    pool_.room_.notice_idle(me_);
    duty_.resign();
    pool_.room_.sit_out_pause();
    me_.working.store(has_task, std::memory_order_relaxed);
  }

  node* next() {
    if (pool_.room_.is_paused()) [[unlikely]]
      sit_out_pause(false);
    if (++picks_ % fairness_period == 0) {
      if (node* task = overlooked_work()) return task;
    }
    if (picks_ % sharing_period == 0 && is_asked()) [[unlikely]] {
      if (node* task = pool_.policies_.pop(index_)) return task;
    }
    if (node* task = own_work()) return task;
    me_.working.store(false, std::memory_order_relaxed);
    node* task = search();
    stop_searching();
    return task;
  }

  node* own_work() {
    node* task = queued_work();
    if (task != nullptr || !is_asked()) return task;
    task = pool_.policies_.pop(index_);
    return task != nullptr ? task : queued_work();
  }

  node* queued_work() {
    node* task = shares() ? shared_work(0) : nullptr;
    if (task == nullptr) task = pool_.pop_ranked(0);
    return task != nullptr ? task : pop_own();
  }

  node* pop_own() {
    node* task = me_.recursion.pop_newest();
    return task != nullptr ? task : me_.ready.pop();
  }

  /// Takes from the shared queues if they have at least this priority, and the heap has no higher.
  node* shared_work(std::int64_t least) {
    for (;;) {
      const shared_queues::offer best = best_shared();
      if (best.queue == nullptr || best.priority < least) return nullptr;
      if (node* task = pool_.pop_ranked(best.priority)) return task;
      if (best.priority == 0 && ++shared_picks_ % sharing_period == 0) {
        if (node* task = pop_own()) return task;
        if (node* task = steal_from(true)) return task;
      }
      if (node* task = shared_queues::take(best)) return task;
    }
  }

  node* sweep() {
    node* task = own_work();
    if (task == nullptr) task = steal_call_from(me_);
    if (task == nullptr) task = steal();
    if (task == nullptr) task = shared_work(no_priority);
    if (task == nullptr) task = pool_.pop_ranked(no_priority);
    return task != nullptr ? task : pool_.shared_.steal(index_);
  }

  node* steal() {
    node* task = steal_from(true);
    return task == nullptr && pool_.homes_ ? steal_from(false) : task;
  }

  /// A thread that has no node, such as the submitter, is near to all.
  [[nodiscard]] bool is_near(const thread_state& other) const {
    if (!pool_.homes_) return true;
    const int theirs = other.numa_node.load(std::memory_order_relaxed);
    return theirs == unknown_node || theirs == plan_.numa_node;
  }

  node* steal_from(bool near) {
    for (thread_state* victim = after(me_); victim != &me_; victim = after(*victim)) {
      if (is_near(*victim) != near) continue;
      if (node* task = steal_from(*victim)) return task;
    }
    return nullptr;
  }

  node* steal_from(thread_state& victim) {
    std::array<node*, steal_limit> taken;
    const std::size_t count = victim.ready.take(taken);
    if (count == 0) {
      node* const task = victim.recursion.pop_oldest();
      return task != nullptr ? task : steal_call_from(victim);
    }
    for (std::size_t i = 0; i != count; ++i) {
      prefetch_for_write(taken[i]);
      prefetch_for_write(&taken[i]->type);
    }
    if (count > 1) {
      me_.ready.push({taken.data() + 1, count - 1});
      pool_.parking_.notify();
    }
    if (count == steal_limit) next_sweep_ = {};  // The producer is well ahead, and will not notice us.
    return taken[0];
  }

  node* steal_call_from(thread_state& victim) {
    outcome* const call = victim.calls.steal();
    return call != nullptr ? &pool_.flow_.adopt(me_, *call) : nullptr;
  }

  thread_state* after(const thread_state& state) const {
    return state.next != nullptr ? state.next : pool_.room_.threads.first();
  }

  /// Returns null only when the runtime stops, or the body's wait is over.
  node* search() {
    clock::time_point now = clock::now();
    clock::time_point last_activity = now;
    int naps = 0;
    judge_last_sweep(now);
    offered_core_at_ = now;
    for (; !pool_.stopping_.load(std::memory_order_relaxed) && !is_wait_over(); now = clock::now()) {
      if (pool_.room_.is_paused()) [[unlikely]]
        sit_out_pause(false);
      const bool on_duty = duty_.mine(now);
      if (on_duty && pool_.progress_.poll()) {
        last_activity = now;
        naps = 0;
        if (node* task = own_work()) return task;
      }
      if (now >= next_sweep_) {
        last_sweep_ = now;
        finished_at_sweep_ = me_.finished.load(std::memory_order_relaxed);
        next_sweep_ = now + sweep_interval();
        if (node* task = sweep()) return task;
        pool_.room_.notice_idle(me_);
        const std::uint32_t ticket = pool_.room_.core_freed.ticket();
        const bool core_is_taken = plan_.defers && pool_.room_.waiting.load() == 0;
        if (core_is_taken && naps++ < naps_before_sleep) {
          // Neither searching nor asleep: the submitter keeps its core, and pays for no wake-up.
          duty_.resign();
          stop_searching();
          pool_.room_.core_freed.sleep_for(ticket, nap);
          last_activity = clock::now();
          continue;
        }
        start_searching();
        if (core_is_taken || now - last_activity > idle_limit(on_duty)) {
          duty_.resign();
          me_.ready.shrink();
          if (sleep()) {
            last_activity = clock::now();
            naps = 0;
          }
          continue;
        }
      }
      polling_pause(plan_.shares_core && (!on_duty || should_offer_core(now)));
    }
    return nullptr;
  }

  [[nodiscard]] bool should_offer_core(clock::time_point now) {
    // A thread that waits for everything sleeps, and does not poll.
    const int asleep = pool_.room_.waiting_for_all.load(std::memory_order_relaxed);
    const bool is_alone = plan_.shares_only_with_submitter && asleep != 0 &&
                          asleep == pool_.room_.waiting.load(std::memory_order_relaxed);
    if (is_alone && now - offered_core_at_ < yield_period) return false;
    offered_core_at_ = now;
    return true;
  }

  /// Returns false if there is surely nothing new for this worker.
  bool sleep() {
    if (awaited_ == nullptr) {
      pool_.parking_.sleep(index_, [this] { return has_work(); });
      return true;
    }
    if (awaited_->ask_for_ring) awaited_->ask_for_ring();
    pool_.parking_.sleep_on(pool_.room_.news, awaited_->longest_sleep, index_,
                            [this] { return has_work() || is_wait_over(); });
    return has_work() || pool_.progress_.wanted();
  }

  void judge_last_sweep(clock::time_point now) {
    const std::uint64_t tasks = me_.finished.load(std::memory_order_relaxed) - finished_at_sweep_;
    const bool wasted = tasks < steal_limit && now - last_sweep_ < tiny_task * tasks;
    reluctance_ = wasted ? std::min(2 * reluctance_, reluctance_limit) : std::max(reluctance_ / 2, 1U);
    if (tasks < steal_limit) next_sweep_ = last_sweep_ + sweep_interval();
  }

  [[nodiscard]] nanoseconds sweep_interval() const {
    return sweep_spacing * (pool_.parking_.awake() + 3) * reluctance_;
  }

  [[nodiscard]] microseconds idle_limit(bool on_duty) const {
    if (!on_duty) return spin_limit;
    return plan_.shares_core ? polling_limit_on_shared_core : polling_limit;
  }

  [[nodiscard]] bool has_work() const {
    return pool_.has_work() || pool_.shared_.has_work(index_) || is_asked();
  }

  void start_searching() {
    if (std::exchange(searching_, true)) return;
    pool_.parking_.start_searching();
    pool_.shared_.begin_idling(index_);
  }
  void stop_searching() {
    if (!std::exchange(searching_, false)) return;
    pool_.parking_.stop_searching([this] { return pool_.has_work(); });
    pool_.shared_.end_idling(index_);
  }

  cpu_workers& pool_;
  const std::size_t index_;
  const thread_plan& plan_;
  thread_state& me_;
  /// What the innermost waiting body waits for, or null.
  const awaited_condition* awaited_ = nullptr;
  thread_state* last_victim_ = &me_;
  progress::duty duty_;
  clock::time_point chain_began_;
  clock::time_point offered_core_at_;
  clock::time_point last_sweep_;
  clock::time_point next_sweep_;
  std::uint64_t finished_at_sweep_ = 0;
  unsigned reluctance_ = 1;
  unsigned picks_ = 0;
  unsigned shared_picks_ = 0;
  bool searching_ = false;
};

void cpu_workers::start(const std::vector<thread_plan>& plans) {
  homes_ = numa_homes::make(plans, shared_);
  for (std::size_t index = 0; index != plans.size(); ++index) {
    const auto work = [this, index, plan = plans[index]] {
      try {
        become_runtime_thread(fmt::format("sidus-cpu{}", index), plan.cpus);
        worker_stack::measure();
        worker(*this, index, plan).run();
      } catch (const std::bad_alloc&) {
        out_of_memory();
      }
    };
    threads_.emplace_back(work, worker_stack::nesting_bytes);
  }
}

void cpu_workers::stop() {
  stopping_.store(true);
  parking_.wake_all();
  room_.core_freed.ring();
  for (runtime_thread& thread : threads_) thread.join();
  threads_.clear();
}

bool cpu_workers::send_home(node& task) {
  const int home = homes_->home_of(task);
  if (home != unknown_node) shared_.push(homes_->queue_of(home), task, task.priority);
  return home != unknown_node;
}

void cpu_workers::push_recursive(thread_state& me, node& task) {
  if (task.nests || !me.recursion.empty() || me.ready.size() >= short_queue) return me.recursion.push(task);
  task.depth = 1;
  me.ready.push(&task);
}

void cpu_workers::push_ranked(node& task) {
  const std::lock_guard held(ranked_lock_);
  ranked_.push(task);
  top_priority_.store(ranked_.top_priority());  // Sequentially consistent, as a queue's tail is.
}

node* cpu_workers::pop_ranked(std::int64_t above) {
  if (top_priority_.load(std::memory_order_relaxed) <= above) return nullptr;
  const std::lock_guard held(ranked_lock_);
  if (ranked_.empty() || ranked_.top_priority() <= above) return nullptr;
  node& task = ranked_.pop();
  top_priority_.store(ranked_.empty() ? no_priority : ranked_.top_priority());
  return &task;
}

bool cpu_workers::has_work() const {
  if (stopping_.load() || top_priority_.load() != no_priority) return true;
  for (const thread_state* state = room_.threads.first(); state != nullptr; state = state->next) {
    if (!state->ready.empty() || !state->recursion.empty() || !state->calls.empty()) return true;
  }
  return false;
}

}  // namespace sidus::detail
