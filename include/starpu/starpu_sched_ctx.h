/* Scheduling contexts: sets of workers, each with a policy. Context 0 starts with every worker. */
#include <starpu.h>

#ifndef SIDUS_STARPU_SCHED_CTX_H
#define SIDUS_STARPU_SCHED_CTX_H

SIDUS_BEGIN_C_API

/* Keywords of starpu_sched_ctx_create, and what follows each. */
#define STARPU_SCHED_CTX_POLICY_NAME (1 << 16)     /* const char * */
#define STARPU_SCHED_CTX_POLICY_STRUCT (2 << 16)   /* struct starpu_sched_policy * */
#define STARPU_SCHED_CTX_POLICY_MIN_PRIO (3 << 16) /* int */
#define STARPU_SCHED_CTX_POLICY_MAX_PRIO (4 << 16) /* int */
#define STARPU_SCHED_CTX_HIERARCHY_LEVEL (5 << 16) /* unsigned */
#define STARPU_SCHED_CTX_NESTED (6 << 16)          /* unsigned; the parent */
#define STARPU_SCHED_CTX_AWAKE_WORKERS (7 << 16)   /* nothing */
#define STARPU_SCHED_CTX_POLICY_INIT (8 << 16)     /* void (*)(unsigned) */
#define STARPU_SCHED_CTX_USER_DATA (9 << 16)       /* void * */
#define STARPU_SCHED_CTX_CUDA_NSMS (10 << 16)      /* int */
#define STARPU_SCHED_CTX_SUB_CTXS (11 << 16)       /* int *, int; contexts that become nested in this one */

#define STARPU_MIN_PRIO (starpu_sched_get_min_priority())
#define STARPU_MAX_PRIO (starpu_sched_get_max_priority())

struct starpu_sched_policy;

enum starpu_worker_collection_type { STARPU_WORKER_TREE, STARPU_WORKER_LIST };

struct starpu_sched_ctx_iterator {
  int cursor;
  void* value; /* in a tree, a node may be put here after init_iterator: its nearest workers come first */
  void* possible_value;
  char visited[STARPU_NMAXWORKERS];
  int possibly_parallel;
};

struct starpu_worker_collection {
  int* workerids;
  void* collection_private; /* in a tree, that of starpu_workers_get_tree */
  unsigned nworkers;
  char present[STARPU_NMAXWORKERS + STARPU_NMAX_COMBINEDWORKERS];
  enum starpu_worker_collection_type type;
  unsigned (*has_next)(struct starpu_worker_collection* workers, struct starpu_sched_ctx_iterator* iterator);
  int (*get_next)(struct starpu_worker_collection* workers, struct starpu_sched_ctx_iterator* iterator);
  /* These two return the worker, or -1 if nothing changed. */
  int (*add)(struct starpu_worker_collection* workers, int worker);
  int (*remove)(struct starpu_worker_collection* workers, int worker);
  void (*init)(struct starpu_worker_collection* workers);
  void (*deinit)(struct starpu_worker_collection* workers);
  void (*init_iterator)(struct starpu_worker_collection* workers, struct starpu_sched_ctx_iterator* iterator);
  /* Leaves out the workers that a nested context has blocked. */
  void (*init_iterator_for_parallel_tasks)(struct starpu_worker_collection* workers,
                                           struct starpu_sched_ctx_iterator* iterator,
                                           struct starpu_task* task);
};

/* The functions of each type. A program copies them into a collection of its own, and calls init. */
extern struct starpu_worker_collection starpu_worker_list;
extern struct starpu_worker_collection starpu_worker_tree;

/* A count of -1 means every worker. The keywords end with 0. A context with no policy runs one task at a
 * time, on its master, which is its first CPU worker, and that task has the cores of all of them. If it is
 * nested, the tasks of its parent that reach the master run in that way too, and its other workers are
 * blocked: they take only tasks that no other worker can. With awake workers none is blocked, and all call
 * the kernel, of the parent's tasks only if they are possibly_parallel. */
unsigned starpu_sched_ctx_create(int* workers, int count, const char* name, ...);
/* Waits for the context's tasks, and adds its workers to its inheritor. */
void starpu_sched_ctx_delete(unsigned sched_ctx_id);
/* Inside a policy's push_task or pop_task, these two take effect when that returns. */
void starpu_sched_ctx_add_workers(int* workers, unsigned count, unsigned sched_ctx_id);
void starpu_sched_ctx_remove_workers(int* workers, unsigned count, unsigned sched_ctx_id);
void starpu_sched_ctx_set_inheritor(unsigned sched_ctx_id, unsigned inheritor);
unsigned starpu_sched_ctx_get_inheritor(unsigned sched_ctx_id);
/* Once the context's tasks are over, the close callback runs and the inheritor gets its workers. */
void starpu_sched_ctx_finished_submit(unsigned sched_ctx_id);
void starpu_sched_ctx_register_close_callback(unsigned sched_ctx_id,
                                              void (*callback)(unsigned sched_ctx_id, void* argument),
                                              void* argument);

/* Each thread has its own. Until it is set, the second gives STARPU_NMAX_SCHED_CTXS and tasks go to context
 * 0. */
void starpu_sched_ctx_set_context(unsigned* sched_ctx_id);
unsigned starpu_sched_ctx_get_context(void);
unsigned starpu_sched_ctx_get_ctx_for_task(struct starpu_task* task);

/* The caller frees the first list, and not the second. */
unsigned starpu_sched_ctx_get_workers_list(unsigned sched_ctx_id, int** workers);
unsigned starpu_sched_ctx_get_workers_list_raw(unsigned sched_ctx_id, int** workers);
unsigned starpu_sched_ctx_get_nworkers(unsigned sched_ctx_id);
unsigned starpu_sched_ctx_get_nshared_workers(unsigned first_ctx_id, unsigned second_ctx_id);
unsigned starpu_sched_ctx_contains_worker(int worker, unsigned sched_ctx_id);
unsigned starpu_sched_ctx_contains_type_of_worker(enum starpu_worker_archtype type, unsigned sched_ctx_id);
unsigned starpu_sched_ctx_overlapping_ctxs_on_worker(int worker);
/* The calling worker's id if it is in the context, and otherwise -1. */
unsigned starpu_sched_ctx_worker_get_id(unsigned sched_ctx_id);
/* Its place among the context's workers, or -1. */
int starpu_sched_ctx_get_worker_rank(unsigned sched_ctx_id);
/* The caller frees the list. */
unsigned starpu_worker_get_sched_ctx_list(int worker, unsigned** sched_ctx_ids);
void starpu_sched_ctx_display_workers(unsigned sched_ctx_id, FILE* output);

struct starpu_worker_collection* starpu_sched_ctx_get_worker_collection(unsigned sched_ctx_id);
struct starpu_worker_collection* starpu_sched_ctx_create_worker_collection(
    unsigned sched_ctx_id, enum starpu_worker_collection_type type);
void starpu_sched_ctx_delete_worker_collection(unsigned sched_ctx_id);

unsigned starpu_sched_ctx_get_hierarchy_level(unsigned sched_ctx_id);
void* starpu_sched_ctx_get_user_data(unsigned sched_ctx_id);
void starpu_sched_ctx_set_user_data(unsigned sched_ctx_id, void* user_data);
void* starpu_sched_ctx_get_policy_data(unsigned sched_ctx_id);
void starpu_sched_ctx_set_policy_data(unsigned sched_ctx_id, void* policy_data);
struct starpu_sched_policy* starpu_sched_ctx_get_sched_policy(unsigned sched_ctx_id);
void (*starpu_sched_ctx_get_sched_policy_callback(unsigned sched_ctx_id))(unsigned);
unsigned starpu_sched_ctx_has_starpu_scheduler(unsigned sched_ctx_id, unsigned* awake_workers);

int starpu_sched_ctx_get_min_priority(unsigned sched_ctx_id);
int starpu_sched_ctx_get_max_priority(unsigned sched_ctx_id);
int starpu_sched_ctx_set_min_priority(unsigned sched_ctx_id, int priority);
int starpu_sched_ctx_set_max_priority(unsigned sched_ctx_id, int priority);
int starpu_sched_ctx_min_priority_is_set(unsigned sched_ctx_id);
int starpu_sched_ctx_max_priority_is_set(unsigned sched_ctx_id);
/* The current context's. */
int starpu_sched_get_min_priority(void);
int starpu_sched_get_max_priority(void);
int starpu_sched_set_min_priority(int priority);
int starpu_sched_set_max_priority(int priority);

/* For code that brings its own threads. The caller frees the list. */
void starpu_sched_ctx_get_available_cpuids(unsigned sched_ctx_id, int** cpuids, int* count);
void starpu_sched_ctx_bind_current_thread_to_cpuid(unsigned cpuid);
/* Calls a function while the context's CPU workers take no task. */
void* starpu_sched_ctx_exec_parallel_code(void* (*function)(void*), void* argument, unsigned sched_ctx_id);
/* The context with no policy that this worker leads, or STARPU_NMAX_SCHED_CTXS. */
unsigned starpu_sched_ctx_master_get_context(int worker);
/* The same among the contexts that are nested in this one. */
unsigned starpu_sched_ctx_worker_is_master_for_child_ctx(int worker, unsigned sched_ctx_id);
/* Whether it is in a context with no policy, and is not its master. */
unsigned starpu_worker_is_slave_somewhere(int worker);
/* For a policy that holds the task, and then holds it no longer. The move corrects the counts of both
 * contexts, which leaves nothing for the second function to do. */
void starpu_sched_ctx_move_task_to_ctx_locked(struct starpu_task* task, unsigned sched_ctx_id,
                                              unsigned with_repush);
void starpu_sched_ctx_revert_task_counters_ctx_locked(unsigned sched_ctx_id, double flops);

/* For kernels that keep to a part of a GPU. Contexts get their multiprocessors in the order of creation. */
int starpu_sched_ctx_get_nsms(unsigned sched_ctx_id);
/* The context's first CUDA worker, or -1. */
int starpu_sched_ctx_get_stream_worker(unsigned sched_ctx_id);
/* The context with no policy whose CUDA worker this is, or STARPU_NMAX_SCHED_CTXS. */
unsigned starpu_worker_get_sched_ctx_id_stream(unsigned worker);
void starpu_sched_ctx_get_sms_interval(int worker, int* start, int* end);

/* Of the contexts whose policies have functions, a worker asks those of higher priority first. */
void starpu_sched_ctx_set_priority(int* workers, int count, unsigned sched_ctx_id, unsigned priority);
unsigned starpu_sched_ctx_get_priority(int worker, unsigned sched_ctx_id);

/* Hints, which do nothing. */
void starpu_sched_ctx_worker_shares_tasks_lists(int worker, int sched_ctx_id);
void starpu_sched_ctx_list_task_counters_increment(unsigned sched_ctx_id, int worker);
void starpu_sched_ctx_list_task_counters_decrement(unsigned sched_ctx_id, int worker);
void starpu_sched_ctx_list_task_counters_reset(unsigned sched_ctx_id, int worker);
void starpu_sched_ctx_list_task_counters_increment_all_ctx_locked(struct starpu_task* task,
                                                                  unsigned sched_ctx_id);
void starpu_sched_ctx_list_task_counters_decrement_all_ctx_locked(struct starpu_task* task,
                                                                  unsigned sched_ctx_id);
void starpu_sched_ctx_list_task_counters_reset_all(struct starpu_task* task, unsigned sched_ctx_id);

SIDUS_END_C_API

#endif
