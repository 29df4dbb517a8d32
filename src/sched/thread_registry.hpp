#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>

#include "base/process.hpp"
#include "base/sync.hpp"
#include "base/thread_context.hpp"
#include "graph/node_pool.hpp"
#include "machine/core_budget.hpp"
#include "sched/call_queue.hpp"
#include "sched/outcome_cache.hpp"
#include "sched/ready_queue.hpp"
#include "sched/ready_stack.hpp"
#include "trace/tally.hpp"

namespace sidus::detail {

struct outcome;
class submission_capture;

/// What a body waits for.
struct awaited_condition {
  std::function<bool()> holds;
  /// Makes sure that whoever makes it true rings the wait room's `news`. It may be empty.
  std::function<void()> ask_for_ring{};
  /// For a condition that nobody rings for.
  nanoseconds longest_sleep = nanoseconds::max();
  /// Other workers have started all that it waits for.
  bool is_under_way = false;
};

/// The hook through which a waiting body lends its CPU worker to other tasks.
class worker_loop {
 public:
  /// The body's subtasks, which go first, begin at `first_subtask` on the worker's stack. That is kept true.
  virtual void work_until(const awaited_condition& awaited, std::uint64_t& first_subtask) = 0;

 protected:
  ~worker_loop() = default;
};

/// What a submitting thread remembers for back-pressure.
struct submission_pace {
  /// How many more tasks it may submit before it counts the unfinished ones again.
  std::uint32_t credit = 0;
  /// How often in a row it has waited in vain for that count to fall, and when it last fell.
  unsigned failures = 0;
  clock::time_point fell_at;
  /// What the lengths of the tasks add to its next wait.
  nanoseconds patience{};
};

/// What one thread keeps in one runtime, be it a worker, a device's thread or the application's.
struct thread_state {
  thread_state(node_pool& pool, const void* thread) : owner(thread), cache(pool) {}

  void count_submitted(bool transfer = false) {
    if (!transfer) raise(tasks_submitted);
    raise(submitted);
  }
  void count_finished(bool transfer = false) {
    if (!transfer) raise(tasks_finished);
    raise(finished);
  }
  /// The node waits for no other. This may be called again for it.
  void count_ready(node& held) {
    if (!held.counted_ready) raise(became_ready);
    held.counted_ready = true;
  }
  static void raise(std::atomic<std::uint64_t>& count) {
    count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  // Never changed once the state is listed.
  const void* const owner;
  thread_state* next = nullptr;
  /// A CPU worker sets it as it starts. Relaxed: it only orders the victims of thieves.
  std::atomic<int> numa_node{unknown_node};
  /// The system's number for a thread that the runtime started, and otherwise 0.
  std::atomic<pid_t> system_id{0};

  /// CPU tasks of priority 0 that this thread made ready.
  ready_queue<node> ready;
  /// Those of a recursion, once that queue is long.
  ready_stack recursion;
  /// What the bodies on this thread have forked.
  call_queue<outcome> calls;
  /// Only for a thread that the runtime started.
  alignas(cache_line) outcome_cache spare_outcomes;

  // Only the owner writes these.
  alignas(cache_line) std::atomic<std::uint64_t> submitted{0};
  std::atomic<std::uint64_t> finished{0};
  /// The same without sends and receives.
  std::atomic<std::uint64_t> tasks_submitted{0};
  std::atomic<std::uint64_t> tasks_finished{0};
  /// A node leaves the ready ones after its successors have joined them, or when it waits for the outside.
  std::atomic<std::uint64_t> became_ready{0};
  std::atomic<std::uint64_t> left_ready{0};
  /// Whether a worker has tasks in hand, a device has work in its streams, or the thread is in a callback.
  std::atomic<bool> working{false};
  alignas(cache_line) task_tally tasks;

  // Only the owner touches these.
  alignas(cache_line) node_cache cache;
  /// `finished` when the thread last looked whether everything had ended.
  std::uint64_t noticed = 0;
  /// How many more tasks it may submit before it looks at the limit again.
  std::uint64_t allowance = 0;
  submission_pace pace;
  /// Set while the thread makes a recording.
  submission_capture* capture = nullptr;
  /// Whether the thread polls after a task that left `posted` set.
  bool polls = false;
  bool posted = false;
  /// The number of a CPU worker.
  std::size_t worker = 0;
  /// Null on any other thread.
  worker_loop* loop = nullptr;
  /// Tasks under way that were started during a body's wait, and were not that body's own.
  unsigned started_in_waits = 0;
  /// It may start so many more without delay, since it has left as many subtasks in shared queues.
  std::uint64_t shared_subtasks = 0;
  /// How many bodies have forked calls here.
  std::uint64_t forking_bodies = 0;
};

/// Every thread that has used a runtime. States stay until the runtime ends, since they may hold tasks.
class SIDUS_INTERNAL thread_registry {
 public:
  thread_registry();
  ~thread_registry();
  thread_registry(const thread_registry&) = delete;
  thread_registry& operator=(const thread_registry&) = delete;

  /// Unique among the runtimes of this process, past and present.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }

  /// Whether the runtime is that of a process from which this one was forked.
  [[nodiscard]] bool is_inherited() const { return fork_depth_ != fork_depth(); }
  /// Throws `error` if so. `mine` does too.
  void require_own_process(std::source_location where = {}) const;
  /// Whether the calling thread may be in one of this runtime's bodies or callbacks. Those of another runtime
  /// do not count.
  [[nodiscard]] bool is_inside() const {
    if (!this_thread.inside_runtime) return false;
    if (this_thread.home_runtime != 0) return this_thread.home_runtime == serial_;
    return &this_thread != callback_starter_;
  }

  /// Before any thread has a state.
  void observe_edges(edge_observer* observer) { pool_.observer = observer; }

  [[nodiscard]] thread_state& mine() { return this_thread.runtime == serial_ ? *this_thread.state : enrol(); }
  [[nodiscard]] node_pool& pool() { return pool_; }
  [[nodiscard]] thread_state* first() const { return first_.load(); }

  [[nodiscard]] std::uint64_t finished() const;
  [[nodiscard]] bool any_working() const;
  /// At least as many nodes as were unfinished at some moment during the call.
  [[nodiscard]] std::uint64_t unfinished() const;
  [[nodiscard]] bool all_finished() const { return unfinished() == 0; }
  /// At least as many as were unfinished at some moment during the call, without sends and receives.
  [[nodiscard]] std::uint64_t tasks_left() const;
  /// At least as many nodes as were ready, running or in their callbacks at some moment during the call.
  [[nodiscard]] std::uint64_t ready_nodes() const;

 private:
  thread_state& enrol();

  const std::uint64_t serial_;
  const std::uint32_t fork_depth_ = fork_depth();
  /// The thread that started the runtime, if it did so in a body or a callback.
  const thread_context* const callback_starter_ = this_thread.inside_runtime ? &this_thread : nullptr;
  std::atomic<thread_state*> first_{nullptr};
  alignas(cache_line) node_pool pool_;
};

}  // namespace sidus::detail
