/* Groups of tasks whose costs a policy can ask for together. */
#include <starpu.h>

#ifndef SIDUS_STARPU_TASK_BUNDLE_H
#define SIDUS_STARPU_TASK_BUNDLE_H

SIDUS_BEGIN_C_API

/* A bundle ends once it is closed and its tasks have been removed or destroyed. */
void starpu_task_bundle_create(starpu_task_bundle_t* bundle);
void starpu_task_bundle_close(starpu_task_bundle_t bundle);
/* -EPERM if the bundle is closed, and -EINVAL if the task has been submitted or is in a bundle. */
int starpu_task_bundle_insert(starpu_task_bundle_t bundle, struct starpu_task* task);
/* -ENOENT if the task is not in it. */
int starpu_task_bundle_remove(starpu_task_bundle_t bundle, struct starpu_task* task);

/* Sums over its tasks, without those whose cost is unknown. */
double starpu_task_bundle_expected_length(starpu_task_bundle_t bundle, struct starpu_perfmodel_arch* arch,
                                          unsigned implementation);
double starpu_task_bundle_expected_energy(starpu_task_bundle_t bundle, struct starpu_perfmodel_arch* arch,
                                          unsigned implementation);
/* A handle that several tasks read counts once. */
double starpu_task_bundle_expected_data_transfer_time(starpu_task_bundle_t bundle, unsigned node);

SIDUS_END_C_API

#endif
