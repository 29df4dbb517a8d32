/* Codelets and tasks. */
#include <starpu.h>

#ifndef SIDUS_STARPU_TASK_H
#define SIDUS_STARPU_TASK_H

SIDUS_BEGIN_C_API

#define STARPU_NOWHERE (1ULL << 0)
#define STARPU_WORKER_TO_MASK(type) (1ULL << ((type) + 1))
#define STARPU_CPU (1ULL << 1)
#define STARPU_CUDA (1ULL << 2)
#define STARPU_OPENCL (1ULL << 3)
#define STARPU_MAX_FPGA (1ULL << 5)
#define STARPU_MPI_MS (1ULL << 6)
#define STARPU_TCPIP_MS (1ULL << 7)
#define STARPU_HIP (1ULL << 8)

#define STARPU_CODELET_SIMGRID_EXECUTE (1 << 0)
#define STARPU_CODELET_SIMGRID_EXECUTE_AND_INJECT (1 << 1)
#define STARPU_CODELET_NOPLANS (1 << 2)

/* The task ends when the worker's queue gets there, rather than when the function returns. */
#define STARPU_CUDA_ASYNC (1 << 0)
#define STARPU_HIP_ASYNC (1 << 0)
#define STARPU_OPENCL_ASYNC (1 << 0)
/* Beside one of those, promises that the function uses its data only in the worker's queue. It may then be
 * called while its predecessors are still running there. StarPU has no such flag. */
#define SIDUS_RUN_AHEAD (1 << 6)

#define STARPU_VARIABLE_NBUFFERS (-1)
#define STARPU_DEFAULT_PRIO 0

#define STARPU_SPECIFIC_NODE_LOCAL (-1)
#define STARPU_SPECIFIC_NODE_CPU (-2)
#define STARPU_SPECIFIC_NODE_SLOW (-3)
#define STARPU_SPECIFIC_NODE_FAST (-4)
#define STARPU_SPECIFIC_NODE_LOCAL_OR_CPU (-5)
#define STARPU_SPECIFIC_NODE_NONE (-6)

#define STARPU_TASK_TYPE_NORMAL 0
#define STARPU_TASK_TYPE_INTERNAL (1 << 0)
#define STARPU_TASK_TYPE_DATA_ACQUIRE (1 << 1)

enum starpu_codelet_type { STARPU_SEQ, STARPU_SPMD, STARPU_FORKJOIN };

enum starpu_task_status {
  STARPU_TASK_INIT,
  STARPU_TASK_BLOCKED,
  STARPU_TASK_READY,
  STARPU_TASK_RUNNING,
  STARPU_TASK_FINISHED,
  STARPU_TASK_BLOCKED_ON_TAG,
  STARPU_TASK_BLOCKED_ON_TASK,
  STARPU_TASK_BLOCKED_ON_DATA,
  STARPU_TASK_STOPPED
};
#define STARPU_TASK_INVALID STARPU_TASK_INIT

/* A kernel receives one descriptor for each buffer, and the task's cl_arg. */
typedef void (*starpu_cpu_func_t)(void**, void*);
typedef void (*starpu_cuda_func_t)(void**, void*);
typedef void (*starpu_hip_func_t)(void**, void*);
typedef void (*starpu_opencl_func_t)(void**, void*);
typedef void (*starpu_max_fpga_func_t)(void**, void*);

/* For the single functions of a codelet that has lists of them. */
#define STARPU_MULTIPLE_CPU_IMPLEMENTATIONS ((starpu_cpu_func_t)0)
#define STARPU_MULTIPLE_CUDA_IMPLEMENTATIONS ((starpu_cuda_func_t)0)
#define STARPU_MULTIPLE_OPENCL_IMPLEMENTATIONS ((starpu_opencl_func_t)0)

struct starpu_perfmodel;
struct starpu_profiling_task_info;
struct starpu_transaction;
typedef struct _starpu_task_bundle* starpu_task_bundle_t;

struct starpu_codelet {
  uint32_t where; /* if 0, the first submission sets it to wherever there is a function */
  int (*can_execute)(unsigned worker, struct starpu_task* task, unsigned implementation);
  enum starpu_codelet_type type;
  int max_parallelism;
  starpu_cpu_func_t cpu_func;
  starpu_cuda_func_t cuda_func;
  starpu_opencl_func_t opencl_func;
  starpu_cpu_func_t cpu_funcs[STARPU_MAXIMPLEMENTATIONS];
  starpu_cuda_func_t cuda_funcs[STARPU_MAXIMPLEMENTATIONS];
  char cuda_flags[STARPU_MAXIMPLEMENTATIONS];
  starpu_hip_func_t hip_funcs[STARPU_MAXIMPLEMENTATIONS];
  char hip_flags[STARPU_MAXIMPLEMENTATIONS];
  starpu_opencl_func_t opencl_funcs[STARPU_MAXIMPLEMENTATIONS];
  char opencl_flags[STARPU_MAXIMPLEMENTATIONS];
  starpu_max_fpga_func_t max_fpga_funcs[STARPU_MAXIMPLEMENTATIONS];
  const char* cpu_funcs_name[STARPU_MAXIMPLEMENTATIONS];
  int nbuffers;
  enum starpu_data_access_mode modes[STARPU_NMAXBUFS];
  enum starpu_data_access_mode* dyn_modes;
  unsigned specific_nodes;
  int nodes[STARPU_NMAXBUFS];
  int* dyn_nodes;
  struct starpu_perfmodel* model;
  struct starpu_perfmodel* energy_model;
  const char* name;
  unsigned color;
  void (*callback_func)(void*); /* for tasks that have none of their own */
  int flags;
  int checked; /* the runtime's own; leave it at 0 */
};

extern struct starpu_codelet starpu_codelet_nop;

struct starpu_data_descr {
  starpu_data_handle_t handle;
  enum starpu_data_access_mode mode;
};

/* Destruction frees dyn_handles, dyn_modes, profiling_info, and each argument whose _free flag is set. */
struct starpu_task {
  const char* name;
  const char* file;
  int line;
  struct starpu_codelet* cl;
  int32_t where; /* -1 means the codelet's */
  int nbuffers;
  starpu_data_handle_t* dyn_handles;
  void** dyn_interfaces; /* in place of `interfaces`, if there are dyn_handles */
  enum starpu_data_access_mode* dyn_modes;
  starpu_data_handle_t handles[STARPU_NMAXBUFS];
  void* interfaces[STARPU_NMAXBUFS]; /* the host's descriptors once submitted, and then the kernel's */
  enum starpu_data_access_mode modes[STARPU_NMAXBUFS];
  unsigned char* handles_sequential_consistency;
  void* cl_arg;
  size_t cl_arg_size;
  void (*epilogue_callback_func)(void*); /* before dependents are released */
  void* epilogue_callback_arg;
  void (*callback_func)(void*); /* after they are */
  void* callback_arg;
  void (*prologue_callback_func)(void*); /* when the task becomes ready */
  void* prologue_callback_arg;
  void (*prologue_callback_pop_func)(void*); /* on the worker, before the kernel */
  void* prologue_callback_pop_arg;
  struct starpu_transaction* transaction;
  starpu_tag_t tag_id;
  unsigned cl_arg_free : 1;
  unsigned callback_arg_free : 1;
  unsigned epilogue_callback_arg_free : 1;
  unsigned prologue_callback_arg_free : 1;
  unsigned prologue_callback_pop_arg_free : 1;
  unsigned use_tag : 1;
  unsigned sequential_consistency : 1;
  unsigned synchronous : 1;
  unsigned execute_on_a_specific_worker : 1;
  unsigned detach : 1;
  unsigned destroy : 1;
  unsigned regenerate : 1;
  unsigned no_submitorder : 1;
  unsigned char failed; /* by starpu_task_ft_failed */
  unsigned char scheduled;
  unsigned char prefetched;
  unsigned workerid;
  unsigned workerorder;
  uint32_t* workerids; /* one bit for each worker that may run the task */
  unsigned workerids_len;
  int priority; /* larger runs sooner */
  enum starpu_task_status status;
  int magic;
  unsigned type;
  unsigned color;
  unsigned sched_ctx; /* STARPU_NMAX_SCHED_CTXS means the current one */
  int hypervisor_tag;
  unsigned possibly_parallel;
  starpu_task_bundle_t bundle;
  struct starpu_profiling_task_info* profiling_info;
  double flops;
  double predicted;
  double predicted_transfer;
  double predicted_start;
  struct starpu_task* prev;
  struct starpu_task* next;
  void* starpu_private;
  void* sidus_private;
  void* sched_data;
  long iterations[2];
};

/* What starpu_task_init sets. */
#define STARPU_TASK_INITIALIZER                                                                              \
  {                                                                                                          \
    .where = -1, .sequential_consistency = 1, .detach = 1, .magic = 42, .sched_ctx = STARPU_NMAX_SCHED_CTXS, \
    .predicted = __builtin_nan(""), .predicted_transfer = __builtin_nan(""),                                 \
    .predicted_start = __builtin_nan("")                                                                     \
  }

#define STARPU_CODELET_GET_MODE(codelet, i) \
  (((codelet)->dyn_modes ? (codelet)->dyn_modes : (codelet)->modes)[i])
#define STARPU_CODELET_SET_MODE(codelet, mode, i) ((void)(STARPU_CODELET_GET_MODE(codelet, i) = (mode)))
#define STARPU_CODELET_GET_NODE(codelet, i) \
  (((codelet)->dyn_nodes ? (codelet)->dyn_nodes : (codelet)->nodes)[i])
#define STARPU_CODELET_SET_NODE(codelet, node, i) ((void)(STARPU_CODELET_GET_NODE(codelet, i) = (node)))

#define STARPU_TASK_GET_NBUFFERS(task) \
  ((unsigned)((task)->cl->nbuffers != STARPU_VARIABLE_NBUFFERS ? (task)->cl->nbuffers : (task)->nbuffers))
#define STARPU_TASK_GET_HANDLES(task) ((task)->dyn_handles ? (task)->dyn_handles : (task)->handles)
#define STARPU_TASK_GET_HANDLE(task, i) (STARPU_TASK_GET_HANDLES(task)[i])
#define STARPU_TASK_GET_INTERFACES(task) ((task)->dyn_handles ? (task)->dyn_interfaces : (task)->interfaces)
#define STARPU_TASK_SET_HANDLE(task, handle, i) ((void)(STARPU_TASK_GET_HANDLE(task, i) = (handle)))

/* The modes are the task's if it has dyn_modes or a variable number of buffers, and otherwise the codelet's.
 * Inside a template, g++ 12 rejects a subscript here. */
#define STARPU_TASK_GET_MODE(task, i)                                            \
  (*(((task)->dyn_modes                                  ? (task)->dyn_modes     \
      : (task)->cl->nbuffers == STARPU_VARIABLE_NBUFFERS ? (task)->modes         \
      : (task)->cl->dyn_modes                            ? (task)->cl->dyn_modes \
                                                         : (task)->cl->modes) +                             \
     (i)))
#define STARPU_TASK_SET_MODE(task, mode, i) ((void)(STARPU_TASK_GET_MODE(task, i) = (mode)))

void starpu_codelet_init(struct starpu_codelet* cl);
/* Prints to stderr how many of its tasks each worker has run. */
void starpu_codelet_display_stats(struct starpu_codelet* cl);

/* A created task destroys itself when it ends; an initialised one does not. */
struct starpu_task* starpu_task_create(void);
struct starpu_task* starpu_task_create_sync(starpu_data_handle_t handle, enum starpu_data_access_mode mode);
/* A task that is not submitted, with the same fields. The original still owns the arguments. */
struct starpu_task* starpu_task_dup(struct starpu_task* task);
void starpu_task_destroy(struct starpu_task* task);
void starpu_task_set_destroy(struct starpu_task* task);
void starpu_task_init(struct starpu_task* task);
void starpu_task_clean(struct starpu_task* task);

/* -ENODEV means that no worker can run the task. */
int starpu_task_submit(struct starpu_task* task);
/* Errors and traces name this file and line, unless the task has its own. The file's name must not change. */
int starpu_task_submit_line(struct starpu_task* task, const char* file, int line);
#ifndef SIDUS_NO_CALL_SITES
#define starpu_task_submit(...) starpu_task_submit_line((__VA_ARGS__), __FILE__, __LINE__)
#endif
int starpu_task_submit_to_ctx(struct starpu_task* task, unsigned sched_ctx_id);
/* The task waits for no tag, task or handle. It runs on behalf of another, which holds its handles. */
int starpu_task_submit_nodeps(struct starpu_task* task);
void starpu_create_sync_task(starpu_tag_t tag, unsigned count, starpu_tag_t* predecessors,
                             void (*callback)(void*), void* argument);
void starpu_create_callback_task(void (*callback)(void*), void* argument);
void starpu_set_limit_min_submitted_tasks(int limit);
void starpu_set_limit_max_submitted_tasks(int limit);

/* Kernels and callbacks must not wait. */
int starpu_task_wait(struct starpu_task* task);
int starpu_task_wait_array(struct starpu_task** tasks, unsigned count);
int starpu_task_wait_for_all(void);
int starpu_task_wait_for_all_in_ctx(unsigned sched_ctx_id);
int starpu_task_wait_for_n_submitted(unsigned count);
int starpu_task_wait_for_n_submitted_in_ctx(unsigned sched_ctx_id, unsigned count);
int starpu_task_wait_for_no_ready(void);
int starpu_task_finished(struct starpu_task* task);
int starpu_task_nsubmitted(void);
/* The tasks that wait for no other: those that are queued, running or in their callbacks. */
int starpu_task_nready(void);
/* Called in place of a report when no task has ended for STARPU_WATCHDOG_TIMEOUT microseconds. */
void starpu_task_watchdog_set_hook(void (*hook)(void*), void* argument);

struct starpu_task* starpu_task_get_current(void);
int starpu_task_get_current_data_node(unsigned buffer);
/* A number from 1 on that no other task has had. */
unsigned long starpu_task_get_job_id(struct starpu_task* task);
const char* starpu_task_get_name(struct starpu_task* task);
const char* starpu_task_get_model_name(struct starpu_task* task);
const char* starpu_task_status_get_as_string(enum starpu_task_status status);
void starpu_task_set_implementation(struct starpu_task* task, unsigned implementation);
unsigned starpu_task_get_implementation(struct starpu_task* task);

/* Retrying. A task with this prologue leaves its kernel to attempts, which are copies of it, and ends at
 * starpu_task_ft_success. The prologue's argument is the attempts' callback, which is given that task; with
 * NULL, attempts are made until one has not failed. An attempt sees what earlier ones wrote. */
void starpu_task_ft_prologue(void* check);
/* Submit the result with starpu_task_submit_nodeps. */
struct starpu_task* starpu_task_ft_create_retry(const struct starpu_task* meta_task,
                                                const struct starpu_task* template_task,
                                                void (*check)(void*));
void starpu_task_ft_failed(struct starpu_task* task);
void starpu_task_ft_success(struct starpu_task* meta_task);

/* A transaction is a series of epochs, and a task that names it belongs to the latest. Once the tasks of one
 * epoch have ended, `should_start` is called with the next one's argument. If it gives 0, that epoch's tasks
 * skip their kernels, but keep their order and their callbacks. It runs on a CPU worker; without any, opening
 * gives NULL. Closing does not wait. */
struct starpu_transaction* starpu_transaction_open(int (*should_start)(void* buffer, void* argument),
                                                   void* argument);
void starpu_transaction_next_epoch(struct starpu_transaction* transaction, void* argument);
void starpu_transaction_close(struct starpu_transaction* transaction);

void starpu_iteration_push(unsigned long iteration);
void starpu_iteration_pop(void);
void starpu_do_schedule(void);

SIDUS_END_C_API

#endif
