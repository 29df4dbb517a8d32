#pragma once

// The private side of a C task that needs more than its place in the graph.
//
// Such a task is linked at submission like any other, but its node is gated. Once the graph finds it ready,
// it is held until its tag and its declared predecessors have come (edges.hpp), takes the turn of the handles
// that have no sequential order (turns.hpp), runs its prologue, and is offered to the task observers. Only
// then does it go to a worker. After its epilogue it is held again, until its end's dependencies have come.
//
// A job that has none of that left to do is not held on its way to a device, and runs ahead as a plain task
// does.

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "starpu/core/workers.hpp"
#include "starpu/data/handle.hpp"
#include "starpu/tasks/edges.hpp"
#include "starpu/tasks/turns.hpp"

namespace sidus::detail::capi {

struct job {
  enum class stage : std::uint8_t { submitted, has_turn, prepared, admitted, executed };

  explicit job(starpu_task& owner) : task(owner) { predecessors.task = &owner; }

  /// Takes the job's own lock or, once it is among `jobs_with_edges`, `edges_lock`.
  [[nodiscard]] std::unique_lock<std::mutex> lock();

  starpu_task& task;
  barrier start{task, barrier::passed};
  barrier end{task, 0};

  // For one submission. They belong to whoever holds the task.
  /// Those that may run it. For a task with no kernel it means nothing.
  worker_set workers;
  bool has_kernel = false;
  /// Its own or its codelet's, which the program may change for later tasks. -1 before any submission.
  std::int32_t where = -1;
  /// Set by starpu_task_set_implementation; -1 leaves the choice open.
  int implementation = -1;
  /// If an observer sets this, it is called in place of a CPU kernel, on the worker that has the task.
  std::function<void(starpu_cpu_func_t kernel, void** buffers)> call_instead;
  /// If an observer sets this, it is given the pop prologue and the kernel to call, on any kind of worker.
  std::function<void(const std::function<void()>& run)> around_kernel;
  /// The worker that ran it, or -1.
  int ran_on = -1;
  node* self = nullptr;
  unsigned chosen = 0;
  stage reached = stage::submitted;
  bool has_tag = false;
  /// Its next submission is its own doing.
  bool is_regenerating = false;
  /// It has no step of its own just before its kernel or just after it.
  bool may_run_ahead = false;
  /// It goes to a device behind its unfinished predecessors, and is not admitted.
  bool is_ahead = false;
  /// It became gated after its submission, so the observers know nothing of it.
  bool is_late = false;
  /// Read before the task lets go of its data, since the program may end the codelet as soon as it has that.
  void (*codelet_callback)(void*) = nullptr;
  /// Set if it is to be dropped.
  failure_ptr abandoned;
  /// What is not ordered at submission.
  std::vector<use> loose;
  std::unique_ptr<data_turn> turn;
  /// Its node reads this one's handle, after its buffers.
  const starpu_transaction* transaction = nullptr;
  /// If other tasks run its kernel, it ends once its prologue has returned and the program has said so.
  bool delegates = false;
  std::atomic<int> delegation_holds{0};
  /// The performance counters' own.
  enum class counted_as : std::uint8_t { nothing, blocked, ready, running } counted = counted_as::nothing;
  clock::time_point kernel_began;
  /// What a device kernel gets on the host: its index among the buffers, and the handle.
  std::vector<std::pair<unsigned, use>> on_host;
  node* host_hold = nullptr;
  /// The node's accesses, while it names others in place of those.
  std::vector<node_access> set_aside;

  // Under `lock()`.
  /// 0 until the program asks.
  unsigned long id = 0;
  gate predecessors;
  signal ended;
  std::vector<std::shared_ptr<edge_group>> end_groups;
  bool is_over = false;
  bool is_awaited = false;
  /// Submissions whose callbacks have not ended. It is read without the lock.
  std::atomic<int> in_flight{0};
  bool was_submitted = false;
  /// Its work is over, and its declared successors have yet to hear. It is set without the lock.
  std::atomic<bool> owes_word{false};
  /// It was destroyed while in flight.
  bool doomed = false;
  /// What a submission still needs after it has let go of its data, when the next may already have begun.
  struct epilogue {
    const node* self;
    void (*codelet_callback)(void*);
    std::span<task_observer* const> observers;
  };
  std::vector<epilogue> epilogues;

  std::mutex own_lock;
  /// It is set under both locks, and stays so.
  bool has_edges = false;
  /// Its place among `jobs_with_edges`, under `edges_lock`.
  std::size_t listed_at = 0;
};

/// Makes one if the task has none.
[[nodiscard]] job& job_of(starpu_task& task);
/// The same, for a caller that holds `edges_lock`. That guards the job from now on.
[[nodiscard]] job& job_with_edges(starpu_task& task);
/// Under `edges_lock`: those that have a tag, a declared edge or a held end, or were awaited before their
/// submission.
[[nodiscard]] std::span<job* const> jobs_with_edges();
/// Blocks until the job has ended and is not in flight.
void wait_for_job(job& awaited, const char* function = __builtin_FUNCTION());
/// Destroys a job that is not in flight.
void forget_job(job& over);

/// Sees every task that has a job; `session::reasons_to_observe` gives all of them one. A task has one anyway
/// if it is parallel, or has a context, a worker order or a `profiling_info`. The caller holds no lock.
class task_observer {
 public:
  /// On the submitting thread. It may narrow `workers`; if none is left, the task is refused and only
  /// `refused` follows.
  virtual void choose_workers(job& /*fresh*/) {}
  virtual void refused(job& /*fresh*/) {}
  virtual void submitted(job& /*fresh*/) {}
  /// It counts among the unfinished tasks by now, or has ended and may be gone.
  virtual void launched(unsigned /*context*/) {}
  /// Whether the task may be issued behind its predecessors, without `keeps`, and its successors behind it.
  /// It may narrow `workers` for the former.
  [[nodiscard]] virtual bool allows_run_ahead(const job& /*candidate*/, worker_set& /*workers*/) {
    return true;
  }
  /// For a task that runs ahead, this comes just before `before_kernel`.
  virtual void became_ready(job& /*ready*/) {}
  /// Returns true to keep the task, and then owes a call of `dispatch`; later observers are not asked.
  [[nodiscard]] virtual bool keeps(job& /*ready*/) { return false; }
  /// Visits the tasks that it is keeping, under locks of its own.
  virtual void for_each_kept(const std::function<void(job&)>& /*visit*/) {}
  /// On the worker's thread. An asynchronous kernel has only been issued at `after_kernel`.
  virtual void before_kernel(job& /*running*/) {}
  virtual void after_kernel(job& /*running*/) {}
  /// Its work is over, on a device too, and its callback comes next.
  virtual void executed(job& /*over*/) {}
  /// After the callback, which may have submitted it again. A regenerated task is submitted again first.
  virtual void finished(starpu_task& /*task*/, unsigned /*context*/) {}
  /// For starpu_task_dup, which may copy any task.
  virtual void duplicated(const starpu_task& /*original*/, const starpu_task& /*copy*/) {}

 protected:
  ~task_observer() = default;
};

/// None for a job whose submission they did not see.
[[nodiscard]] std::span<task_observer* const> observers_of(const job& observed);

/// Sends a task that an observer kept to one of its `workers`, which the observer may have narrowed.
void dispatch(job& ready);

/// Whether a worker has an implementation that the codelet and its `can_execute` allow, and which.
[[nodiscard]] std::optional<unsigned> implementation_for(starpu_task& task, unsigned worker);
[[nodiscard]] bool can_execute(starpu_task& task, unsigned worker, unsigned implementation);

/// Whether it only orders others and runs its callbacks.
[[nodiscard]] bool lacks_kernel(const starpu_task& task);

}  // namespace sidus::detail::capi
