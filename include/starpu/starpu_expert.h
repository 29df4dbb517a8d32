/* Functions of the program's that the workers call between tasks. */
#include <starpu.h>

#ifndef SIDUS_STARPU_EXPERT_H
#define SIDUS_STARPU_EXPERT_H

SIDUS_BEGIN_C_API

/* Every CPU worker calls a progression hook a few thousand times a second, unless it is inside a task, and an
 * idle hook likewise while it has no task. Without CPU workers, the devices' workers do. Calls may overlap,
 * and their result is not used. These give the hook's id, which lasts until starpu_shutdown. */
int starpu_progression_hook_register(unsigned (*function)(void* argument), void* argument);
int starpu_idle_hook_register(unsigned (*function)(void* argument), void* argument);

/* Unless a hook calls these, no thread is inside the removed one when they return. */
void starpu_progression_hook_deregister(int hook_id);
void starpu_idle_hook_deregister(int hook_id);

SIDUS_END_C_API

#endif
