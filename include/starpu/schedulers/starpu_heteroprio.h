/* The "heteroprio" policy. A task's priority is the number of its bucket, and each type of worker visits the
 * buckets in an order of its own. Call these from the policy callback. */
#include <starpu.h>

#ifndef SIDUS_STARPU_HETEROPRIO_H
#define SIDUS_STARPU_HETEROPRIO_H

SIDUS_BEGIN_C_API

#define STARPU_HETEROPRIO_MAX_PRIO 100
#define STARPU_HETEROPRIO_MAX_PREFETCH 2

/* Among the first tasks of a bucket, a worker then prefers those whose data it has. */
void starpu_heteroprio_set_use_locality(unsigned sched_ctx_id, unsigned use_locality);

/* How many buckets this type visits, and which comes at each place. */
void starpu_heteroprio_set_nb_prios(unsigned sched_ctx_id, enum starpu_worker_archtype type, unsigned count);
void starpu_heteroprio_set_mapping(unsigned sched_ctx_id, enum starpu_worker_archtype type, unsigned place,
                                   unsigned bucket);

/* A slower type takes from a bucket only while that has `factor` tasks for each worker of the fastest type.
 */
void starpu_heteroprio_set_faster_arch(unsigned sched_ctx_id, enum starpu_worker_archtype type,
                                       unsigned bucket);
void starpu_heteroprio_set_arch_slow_factor(unsigned sched_ctx_id, enum starpu_worker_archtype type,
                                            unsigned bucket, float factor);

SIDUS_END_C_API

#endif
