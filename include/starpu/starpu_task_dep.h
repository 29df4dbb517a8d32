/* Explicit dependencies, between tasks and between tags. */
#include <starpu.h>

#ifndef SIDUS_STARPU_TASK_DEP_H
#define SIDUS_STARPU_TASK_DEP_H

SIDUS_BEGIN_C_API

struct starpu_task;

/* Declare these before `task` is ready. A predecessor may be unsubmitted or finished, but not destroyed. */
void starpu_task_declare_deps(struct starpu_task* task, unsigned count, ...);
void starpu_task_declare_deps_array(struct starpu_task* task, unsigned count,
                                    struct starpu_task* predecessors[]);

/* These let `task` run, but hold back its end. */
void starpu_task_declare_end_deps(struct starpu_task* task, unsigned count, ...);
void starpu_task_declare_end_deps_array(struct starpu_task* task, unsigned count,
                                        struct starpu_task* predecessors[]);
void starpu_task_end_dep_add(struct starpu_task* task, int count);
void starpu_task_end_dep_release(struct starpu_task* task);

/* The tasks that come directly after one that has not ended, by their data, tags or declarations. Up to
 * `room` of them are stored, and that many are counted; a room of 0 counts them all. The second leaves out
 * those that have no kernel or name their worker. */
int starpu_task_get_task_succs(struct starpu_task* task, unsigned room, struct starpu_task* successors[]);
int starpu_task_get_task_scheduled_succs(struct starpu_task* task, unsigned room,
                                         struct starpu_task* successors[]);

/* A tag exists from its first mention, and stays done until it is restarted. */
typedef uint64_t starpu_tag_t;

/* The variadic arguments must have the type starpu_tag_t. */
void starpu_tag_declare_deps(starpu_tag_t tag, unsigned count, ...);
void starpu_tag_declare_deps_array(starpu_tag_t tag, unsigned count, starpu_tag_t* predecessors);
int starpu_tag_wait(starpu_tag_t tag);
int starpu_tag_wait_array(unsigned count, starpu_tag_t* tags);
void starpu_tag_restart(starpu_tag_t tag);
void starpu_tag_remove(starpu_tag_t tag);
/* Removes every tag. */
void starpu_tag_clear(void);
void starpu_tag_notify_from_apps(starpu_tag_t tag);
void starpu_tag_notify_restart_from_apps(starpu_tag_t tag);
struct starpu_task* starpu_tag_get_task(starpu_tag_t tag);

SIDUS_END_C_API

#endif
