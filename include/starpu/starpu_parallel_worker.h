/* Parallel workers: groups of CPU workers that run one task at a time, whose kernel brings its own threads.
 * Each is a nested context without a policy. */
#include <starpu.h>

#ifndef SIDUS_STARPU_PARALLEL_WORKER_H
#define SIDUS_STARPU_PARALLEL_WORKER_H

SIDUS_BEGIN_C_API

/* Keywords of starpu_parallel_worker_init, and what follows each. */
#define STARPU_PARALLEL_WORKER_MIN_NB (1 << STARPU_MODE_SHIFT) /* int */
#define STARPU_PARALLEL_WORKER_MAX_NB (2 << STARPU_MODE_SHIFT) /* int */
#define STARPU_PARALLEL_WORKER_NB (3 << STARPU_MODE_SHIFT)     /* int; parallel workers in each object */
#define STARPU_PARALLEL_WORKER_PREFERE_MIN \
  (4 << STARPU_MODE_SHIFT) /* int; the fewest between the bounds, not the most */
#define STARPU_PARALLEL_WORKER_KEEP_HOMOGENEOUS \
  (5 << STARPU_MODE_SHIFT) /* int; a count that gives equal sizes, if any does */
#define STARPU_PARALLEL_WORKER_POLICY_NAME (6 << STARPU_MODE_SHIFT)   /* const char * */
#define STARPU_PARALLEL_WORKER_POLICY_STRUCT (7 << STARPU_MODE_SHIFT) /* struct starpu_sched_policy * */
#define STARPU_PARALLEL_WORKER_CREATE_FUNC \
  (8 << STARPU_MODE_SHIFT) /* void (*)(void *); called once on each master */
#define STARPU_PARALLEL_WORKER_CREATE_FUNC_ARG (9 << STARPU_MODE_SHIFT) /* void * */
#define STARPU_PARALLEL_WORKER_TYPE (10 << STARPU_MODE_SHIFT) /* enum starpu_parallel_worker_types */
#define STARPU_PARALLEL_WORKER_AWAKE_WORKERS \
  (11 << STARPU_MODE_SHIFT) /* unsigned; every member calls the kernel */
#define STARPU_PARALLEL_WORKER_PARTITION_ONE \
  (12 << STARPU_MODE_SHIFT) /* nothing; what follows is for the next object alone */
#define STARPU_PARALLEL_WORKER_NEW \
  (13 << STARPU_MODE_SHIFT) /* nothing; what follows is for its next parallel worker */
#define STARPU_PARALLEL_WORKER_NCORES (14 << STARPU_MODE_SHIFT) /* int; the size of that one */

/* Each chooses one of the prologues below as the function that is called on each master. */
enum starpu_parallel_worker_types {
  STARPU_PARALLEL_WORKER_OPENMP,
  STARPU_PARALLEL_WORKER_INTEL_OPENMP_MKL,
  STARPU_PARALLEL_WORKER_GNU_OPENMP_MKL
};

struct starpu_parallel_worker_config;

/* Groups the current context's CPU workers by the hwloc objects of a type. The keywords end with 0. With a
 * policy, they get a new context, which becomes the thread's current one. It gives NULL, and says why, if the
 * machine has no such object or too few contexts are left. */
struct starpu_parallel_worker_config* starpu_parallel_worker_init(hwloc_obj_type_t level, ...);
/* These give -1 for NULL. */
int starpu_parallel_worker_shutdown(struct starpu_parallel_worker_config* config);
int starpu_parallel_worker_print(struct starpu_parallel_worker_config* config);

/* For a task's prologue_callback_pop_func. It gives the program's OpenMP runtime, if it has one, a bound
 * thread for each CPU worker of the task's context. The last sets MKL's count of threads too. */
void starpu_parallel_worker_openmp_prologue(void* unused);
#define starpu_parallel_worker_intel_openmp_mkl_prologue starpu_parallel_worker_openmp_prologue
void starpu_parallel_worker_gnu_openmp_mkl_prologue(void* unused);

SIDUS_END_C_API

#endif
