// The locks with which a policy keeps its workers out of pop_task.
//
// A worker holds its own while it pops, unless it has relaxed. It relaxes for as long as it holds another's,
// and so never waits for one lock while it holds its own: two workers may rob each other.

#include <pthread.h>

#include "starpu/core/inherited.hpp"
#include "starpu/sched/polling.hpp"

namespace sidus::detail::capi {
namespace {

struct alignas(cache_line) worker_guard {
  std::recursive_mutex popping;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
};

worker_guard& guard_of(int worker, const char* function = __builtin_FUNCTION()) {
  (void)worker_at(worker, function);
  return process_state<std::array<worker_guard, STARPU_NMAXWORKERS>>()[static_cast<std::size_t>(worker)];
}

/// The worker that this thread is popping for, or -1.
thread_local int popping_for = -1;
thread_local int relaxations = 0;

}  // namespace

pop_lock::pop_lock(int worker) {
  guard_of(worker).popping.lock();
  popping_for = worker;
}

pop_lock::~pop_lock() {
  if (relaxations != 0)
    refuse("pop_task", "the policy returned while relaxed, or with another worker locked");
  guard_of(std::exchange(popping_for, -1)).popping.unlock();
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

void starpu_worker_relax_on() {
  if (popping_for != -1 && relaxations++ == 0) guard_of(popping_for).popping.unlock();
}

void starpu_worker_relax_off() {
  if (popping_for == -1) return;
  if (relaxations == 0) refuse(__func__, "the worker is not relaxed");
  if (--relaxations == 0) guard_of(popping_for).popping.lock();
}

int starpu_worker_get_relax_state() { return popping_for == -1 || relaxations != 0 ? 1 : 0; }
int starpu_worker_sched_op_pending() { return popping_for != -1 ? 1 : 0; }

void starpu_worker_lock(int worker) {
  if (worker != popping_for) starpu_worker_relax_on();
  guard_of(worker).popping.lock();
}

int starpu_worker_trylock(int worker) {
  if (!guard_of(worker).popping.try_lock()) return EBUSY;
  if (worker != popping_for) starpu_worker_relax_on();
  return 0;
}

void starpu_worker_unlock(int worker) {
  guard_of(worker).popping.unlock();
  if (worker != popping_for) starpu_worker_relax_off();
}

void starpu_worker_lock_self() { starpu_worker_lock(static_cast<int>(starpu_worker_get_id_check())); }
void starpu_worker_unlock_self() { starpu_worker_unlock(static_cast<int>(starpu_worker_get_id_check())); }

void starpu_worker_get_sched_condition(int worker, starpu_pthread_mutex_t** mutex,
                                       starpu_pthread_cond_t** condition) {
  *mutex = &guard_of(worker).mutex;
  *condition = &guard_of(worker).condition;
}
