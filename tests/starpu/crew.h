/* For the tests of scheduling and its services. What StarPU 1.3 lacks, or does otherwise, is under
 * SIDUS_ONLY. */
#ifndef SIDUS_TESTS_STARPU_CREW_H
#define SIDUS_TESTS_STARPU_CREW_H

#include <sched.h>
#include <starpu.h>

#include "check.h"

#define SIDUS_ONLY (STARPU_MINOR_VERSION >= 4)
#define LOAD(counter) __atomic_load_n(&(counter), __ATOMIC_SEQ_CST)
#define ADD(counter, more) __atomic_add_fetch(&(counter), more, __ATOMIC_SEQ_CST)

/* These CPU workers and no others, whatever the environment says. */
static inline struct starpu_conf conf_for(int cpus) {
  struct starpu_conf conf;
  CHECK(unsetenv("STARPU_SCHED") == 0 && starpu_conf_init(&conf) == 0);
  conf.precedence_over_environment_variables = 1;
  conf.ncpus = cpus;
  conf.ncuda = conf.nopencl = 0;
  return conf;
}

static inline void start_with(struct starpu_conf conf) { CHECK(starpu_init(&conf) == 0); }
static inline void start_cpus(int cpus) { start_with(conf_for(cpus)); }

static inline struct starpu_task* task_of(struct starpu_codelet* codelet, void* argument) {
  struct starpu_task* task = starpu_task_create();
  task->cl = codelet;
  task->cl_arg = argument;
  return task;
}

static inline void submit(struct starpu_task* task) { CHECK(starpu_task_submit(task) == 0); }
static inline void wait_for_all(void) { CHECK(starpu_task_wait_for_all() == 0); }

static inline void spin_until(const int* counter, int least) {
  while (LOAD(*counter) < least) sched_yield();
}

#endif
