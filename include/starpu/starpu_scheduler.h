/* Scheduling policies that an application writes. */
#include <starpu.h>

#ifndef SIDUS_STARPU_SCHEDULER_H
#define SIDUS_STARPU_SCHEDULER_H

SIDUS_BEGIN_C_API

/* Any function may be NULL but push_task. They may be called from several threads at once. */
struct starpu_sched_policy {
  void (*init_sched)(unsigned sched_ctx_id);
  void (*deinit_sched)(unsigned sched_ctx_id);
  /* Gets each ready task, but for those that name their worker. It returns 0. */
  int (*push_task)(struct starpu_task* task);
  double (*simulate_push_task)(struct starpu_task* task);
  /* Is told of those. */
  void (*push_task_notify)(struct starpu_task* task, int worker, int perf_worker, unsigned sched_ctx_id);
  /* On the thread of the worker that asks, with that worker locked. */
  struct starpu_task* (*pop_task)(unsigned sched_ctx_id);
  void (*submit_hook)(struct starpu_task* task);
  void (*pre_exec_hook)(struct starpu_task* task, unsigned sched_ctx_id);
  void (*post_exec_hook)(struct starpu_task* task, unsigned sched_ctx_id);
  /* Called by starpu_do_schedule, and before a wait for all tasks. */
  void (*do_schedule)(unsigned sched_ctx_id);
  void (*add_workers)(unsigned sched_ctx_id, int* workers, unsigned count);
  void (*remove_workers)(unsigned sched_ctx_id, int* workers, unsigned count);
  int prefetches;
  const char* policy_name;
  const char* policy_description;
  enum starpu_worker_collection_type worker_type;
};

/* The list ends with NULL. A policy of the program's may copy one, change it and call its functions. Those
 * keep one queue for all the workers. */
struct starpu_sched_policy** starpu_sched_get_predefined_policies(void);
struct starpu_sched_policy* starpu_sched_get_sched_policy(void);
struct starpu_sched_policy* starpu_sched_get_sched_policy_in_ctx(unsigned sched_ctx_id);

int starpu_worker_can_execute_task(unsigned worker, struct starpu_task* task, unsigned implementation);
int starpu_worker_can_execute_task_impl(unsigned worker, struct starpu_task* task,
                                        unsigned* implementation_mask);
int starpu_worker_can_execute_task_first_impl(unsigned worker, struct starpu_task* task,
                                              unsigned* implementation);
int starpu_worker_type_can_execute_task(enum starpu_worker_archtype type, const struct starpu_task* task);

/* Gives a task that the policy holds to one worker, which may be a combined one, without a pop. */
int starpu_push_local_task(int worker, struct starpu_task* task, int back);
/* Call it before another thread can pop the task. */
int starpu_push_task_end(struct starpu_task* task);

/* A locked worker is not inside pop_task, unless it has relaxed there. */
void starpu_worker_lock(int worker);
int starpu_worker_trylock(int worker);
void starpu_worker_unlock(int worker);
void starpu_worker_lock_self(void);
void starpu_worker_unlock_self(void);
void starpu_worker_relax_on(void);
void starpu_worker_relax_off(void);
int starpu_worker_get_relax_state(void);
int starpu_worker_sched_op_pending(void);
/* The mutex is not the lock above, and nothing waits on the condition. */
void starpu_worker_get_sched_condition(int worker, starpu_pthread_mutex_t** mutex,
                                       starpu_pthread_cond_t** condition);
/* Whether it is lent to a parallel task, or to the master of a nested context. */
unsigned starpu_worker_is_blocked_in_parallel(int worker);

/* These make a worker ask again, and return 1 if it was not already about to. */
int starpu_wake_worker_relax(int worker);
int starpu_wake_worker_relax_light(int worker);
int starpu_wake_worker_no_relax(int worker);
int starpu_wake_worker_locked(int worker);
void starpu_wake_all_blocked_workers(void);

int starpu_get_prefetch_flag(void);
int starpu_prefetch_task_input_on_node(struct starpu_task* task, unsigned node);
int starpu_prefetch_task_input_on_node_prio(struct starpu_task* task, unsigned node, int priority);
int starpu_idle_prefetch_task_input_on_node(struct starpu_task* task, unsigned node);
int starpu_idle_prefetch_task_input_on_node_prio(struct starpu_task* task, unsigned node, int priority);
int starpu_prefetch_task_input_for(struct starpu_task* task, unsigned worker);
int starpu_prefetch_task_input_for_prio(struct starpu_task* task, unsigned worker, int priority);
int starpu_idle_prefetch_task_input_for(struct starpu_task* task, unsigned worker);
int starpu_idle_prefetch_task_input_for_prio(struct starpu_task* task, unsigned worker, int priority);

uint32_t starpu_task_footprint(struct starpu_perfmodel* model, struct starpu_task* task,
                               struct starpu_perfmodel_arch* arch, unsigned implementation);
uint32_t starpu_task_data_footprint(struct starpu_task* task);

/* Microseconds, or joules: 0 without a model, and NaN while the model does not know. */
double starpu_task_expected_length(struct starpu_task* task, struct starpu_perfmodel_arch* arch,
                                   unsigned implementation);
double starpu_task_worker_expected_length(struct starpu_task* task, unsigned worker, unsigned sched_ctx_id,
                                          unsigned implementation);
double starpu_task_expected_length_average(struct starpu_task* task, unsigned sched_ctx_id);
double starpu_task_expected_energy(struct starpu_task* task, struct starpu_perfmodel_arch* arch,
                                   unsigned implementation);
double starpu_task_worker_expected_energy(struct starpu_task* task, unsigned worker, unsigned sched_ctx_id,
                                          unsigned implementation);
double starpu_task_expected_data_transfer_time(unsigned node, struct starpu_task* task);
double starpu_task_expected_data_transfer_time_for(struct starpu_task* task, unsigned worker);
double starpu_data_expected_transfer_time(starpu_data_handle_t handle, unsigned node,
                                          enum starpu_data_access_mode mode);
double starpu_worker_get_relative_speedup(struct starpu_perfmodel_arch* arch);

/* A place for a debugger's breakpoint. */
void starpu_sched_task_break(struct starpu_task* task);

unsigned starpu_worker_is_combined_worker(int id);

SIDUS_END_C_API

#endif
