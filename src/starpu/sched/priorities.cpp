// The bounds of a context's priorities. They only inform: a task may have any priority.

#include "starpu/sched/context.hpp"

using namespace sidus::detail::capi;

int starpu_sched_ctx_get_min_priority(unsigned sched_ctx_id) {
  return context_slot(sched_ctx_id).least_priority.value;
}
int starpu_sched_ctx_get_max_priority(unsigned sched_ctx_id) {
  return context_slot(sched_ctx_id).most_priority.value;
}

int starpu_sched_ctx_set_min_priority(unsigned sched_ctx_id, int priority) {
  context_slot(sched_ctx_id).least_priority.value = priority;
  return 0;
}

int starpu_sched_ctx_set_max_priority(unsigned sched_ctx_id, int priority) {
  context_slot(sched_ctx_id).most_priority.value = priority;
  return 0;
}

int starpu_sched_ctx_min_priority_is_set(unsigned sched_ctx_id) {
  return context_slot(sched_ctx_id).least_priority.is_set ? 1 : 0;
}

int starpu_sched_ctx_max_priority_is_set(unsigned sched_ctx_id) {
  return context_slot(sched_ctx_id).most_priority.is_set ? 1 : 0;
}

// Programs use STARPU_MIN_PRIO and STARPU_MAX_PRIO in initialisers, before starpu_init too.
int starpu_sched_get_min_priority() { return context_slots()[default_context()].least_priority.value; }
int starpu_sched_get_max_priority() { return context_slots()[default_context()].most_priority.value; }

int starpu_sched_set_min_priority(int priority) {
  return starpu_sched_ctx_set_min_priority(default_context(), priority);
}

int starpu_sched_set_max_priority(int priority) {
  return starpu_sched_ctx_set_max_priority(default_context(), priority);
}
