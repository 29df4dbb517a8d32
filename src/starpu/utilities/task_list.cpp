#include <starpu.h>

namespace {

void link_between(starpu_task_list* list, starpu_task* before, starpu_task* task, starpu_task* after) {
  task->prev = before;
  task->next = after;
  (before != nullptr ? before->next : list->head) = task;
  (after != nullptr ? after->prev : list->tail) = task;
}

starpu_task* take_from_list(starpu_task_list* list, starpu_task* task) {
  if (task != nullptr) starpu_task_list_erase(list, task);
  return task;
}

}  // namespace

void starpu_task_list_init(starpu_task_list* list) { *list = {}; }
int starpu_task_list_empty(const starpu_task_list* list) { return list->head == nullptr ? 1 : 0; }

int starpu_task_list_ismember(const starpu_task_list* list, const starpu_task* task) {
  for (const starpu_task* member = list->head; member != nullptr; member = member->next) {
    if (member == task) return 1;
  }
  return 0;
}

void starpu_task_list_push_front(starpu_task_list* list, starpu_task* task) {
  link_between(list, nullptr, task, list->head);
}
void starpu_task_list_push_back(starpu_task_list* list, starpu_task* task) {
  link_between(list, list->tail, task, nullptr);
}

void starpu_task_list_erase(starpu_task_list* list, starpu_task* task) {
  (task->prev != nullptr ? task->prev->next : list->head) = task->next;
  (task->next != nullptr ? task->next->prev : list->tail) = task->prev;
  task->prev = task->next = nullptr;
}

void starpu_task_list_move(starpu_task_list* to, starpu_task_list* from) {
  const starpu_task_list moved = *from;
  *from = {};
  *to = moved;
}

starpu_task* starpu_task_list_front(const starpu_task_list* list) { return list->head; }
starpu_task* starpu_task_list_back(const starpu_task_list* list) { return list->tail; }
starpu_task* starpu_task_list_pop_front(starpu_task_list* list) { return take_from_list(list, list->head); }
starpu_task* starpu_task_list_pop_back(starpu_task_list* list) { return take_from_list(list, list->tail); }
starpu_task* starpu_task_list_begin(const starpu_task_list* list) { return list->head; }
starpu_task* starpu_task_list_end(const starpu_task_list* /*list*/) { return nullptr; }
starpu_task* starpu_task_list_next(const starpu_task* task) { return task->next; }
