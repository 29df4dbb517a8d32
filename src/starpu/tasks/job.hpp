#pragma once

// The private side of a C task that needs more than its place in the graph.
//
// Such a task is linked at submission like any other, but is held once the graph finds it ready. It then
// waits for its tag and its declared predecessors, takes the turns of the handles that have no sequential
// order, runs its prologue, and is offered to the task observers. Only then does it go to a worker.
//
// A job that has none of that left to do is not held on its way to a device, and runs ahead as a plain task
// does.

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "exec/node_hold.hpp"
#include "starpu/core/workers.hpp"
#include "starpu/data/handle.hpp"
#include "starpu/tasks/edges.hpp"

namespace sidus::detail::capi {

struct job {
  explicit job(starpu_task& owner) : task(owner) { start.task = &owner; }

  starpu_task& task;

  /// Refuses a task whose last submission is not over.
  void begin_submission();
  /// Makes it wait for one more thing. Returns false if it waits for nothing, and so is on its way.
  [[nodiscard]] bool add_missing();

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
  /// The graph has found it ready.
  std::atomic<bool> admitted{false};
  /// It has no step of its own just before its kernel or just after it.
  bool may_run_ahead = false;
  /// It goes to a device behind its unfinished predecessors, and is not admitted.
  bool is_ahead = false;
  /// It became gated after its submission, so the observers know nothing of it.
  bool is_late = false;
  /// It only takes a turn for `self`, which is an acquire.
  bool stands_in = false;
  /// Set if it is to be dropped.
  failure_ptr abandoned;
  bool has_run_epilogue = false;
  std::atomic<int> missing{0};
  /// What is not ordered at submission, and the node that holds its turn.
  std::vector<use> loose;
  node* turn = nullptr;
  /// In place of that node (loans.hpp, overtaking.hpp).
  std::vector<job*> lenders;
  std::vector<node_hold> overtaken;
  /// Its node reads this one's handle, after its buffers.
  const starpu_transaction* transaction = nullptr;
  /// If other tasks run its kernel, it ends once its prologue has returned and the program has said so.
  bool delegates = false;
  std::atomic<int> delegation_holds{0};
  /// The performance counters' own.
  enum class counted_as : std::uint8_t { nothing, blocked, ready, running } counted = counted_as::nothing;
  clock::time_point kernel_began;
  /// Whether any handle names it as its `lender`.
  bool lends = false;
  /// What a device kernel gets on the host: its index among the buffers, and the handle.
  std::vector<std::pair<unsigned, use>> on_host;
  node* host_hold = nullptr;
  /// The node's accesses, while it names others in place of those.
  std::vector<node_access> set_aside;

  // Under `edges_lock`.
  /// 0 until the program asks.
  unsigned long id = 0;
  gate start;
  signal end;
  std::vector<std::shared_ptr<edge_group>> end_groups;
  /// Its place among `jobs_with_edges`.
  std::optional<std::size_t> listed_at;
  bool is_over = false;
  bool is_awaited = false;
  /// The releases that its end still waits for, and whether it has got that far.
  int end_holds = 0;
  bool is_ending = false;
  bool has_lent = false;
  /// Submissions whose callbacks have not ended. It is read without the lock.
  std::atomic<int> in_flight{0};
  bool was_submitted = false;
  /// Its work is over, and its declared successors have yet to hear. It is set without the lock.
  std::atomic<bool> owes_word{false};
  /// It was destroyed while in flight.
  bool doomed = false;
};

/// Makes one if the task has none.
[[nodiscard]] job& job_of(starpu_task& task);

/// Sees every task that has a job; `session::reasons_to_observe` gives all of them one. A task has one anyway
/// if it is parallel, or has a context, a worker order or a `profiling_info`. No lock is held in any call.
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

/// Sends a task that an observer kept to one of its `workers`, which the observer may have narrowed.
void dispatch(job& ready);

/// Whether a worker has an implementation that the codelet and its `can_execute` allow, and which.
[[nodiscard]] std::optional<unsigned> implementation_for(starpu_task& task, unsigned worker);
[[nodiscard]] bool can_execute(starpu_task& task, unsigned worker, unsigned implementation);

/// Drops the jobs that wait at a gate, and with them all that depend on their data.
void abandon_gated_jobs(const failure_ptr& why);

}  // namespace sidus::detail::capi
