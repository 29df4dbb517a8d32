/* Lists of tasks, linked through their prev and next fields. A zero-filled one is empty. */
#include <starpu.h>

#ifndef SIDUS_STARPU_TASK_LIST_H
#define SIDUS_STARPU_TASK_LIST_H

SIDUS_BEGIN_C_API

struct starpu_task_list {
  struct starpu_task* head;
  struct starpu_task* tail;
};

void starpu_task_list_init(struct starpu_task_list* list);
int starpu_task_list_empty(const struct starpu_task_list* list);
int starpu_task_list_ismember(const struct starpu_task_list* list, const struct starpu_task* task);
void starpu_task_list_push_front(struct starpu_task_list* list, struct starpu_task* task);
void starpu_task_list_push_back(struct starpu_task_list* list, struct starpu_task* task);
void starpu_task_list_erase(struct starpu_task_list* list, struct starpu_task* task);
/* Replaces the contents of `to`, and leaves `from` empty. */
void starpu_task_list_move(struct starpu_task_list* to, struct starpu_task_list* from);

/* These give NULL when there is no such task. */
struct starpu_task* starpu_task_list_front(const struct starpu_task_list* list);
struct starpu_task* starpu_task_list_back(const struct starpu_task_list* list);
struct starpu_task* starpu_task_list_pop_front(struct starpu_task_list* list);
struct starpu_task* starpu_task_list_pop_back(struct starpu_task_list* list);
struct starpu_task* starpu_task_list_begin(const struct starpu_task_list* list);
struct starpu_task* starpu_task_list_end(const struct starpu_task_list* list);
struct starpu_task* starpu_task_list_next(const struct starpu_task* task);

SIDUS_END_C_API

#endif
