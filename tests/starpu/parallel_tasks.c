/* SPMD and fork-join tasks, and contexts without a policy. */
#include <limits.h>

#include "crew.h"

enum { WORKERS = 4, LENGTH = 24, VECTORS = 5, ROUNDS = 8 };

struct meeting {
  int arrived;
  int size;
  unsigned ranks;
  unsigned workers;
};

/* It ends only if the whole team is in it at once. */
static void meet(void** buffers, void* argument) {
  struct meeting* meeting = argument;
  const int size = starpu_combined_worker_get_size(), rank = starpu_combined_worker_get_rank();
  CHECK(rank >= 0 && rank < size);
  if (rank == 0) meeting->size = size;
  __atomic_or_fetch(&meeting->ranks, 1U << rank, __ATOMIC_SEQ_CST);
  __atomic_or_fetch(&meeting->workers, 1U << starpu_worker_get_id(), __ATOMIC_SEQ_CST);
  ADD(meeting->arrived, 1);
  spin_until(&meeting->arrived, size);
  int* values = (int*)STARPU_VECTOR_GET_PTR(buffers[0]);
  for (int index = rank; index < LENGTH; index += size) values[index] += index;
}

static struct starpu_codelet team_codelet(enum starpu_codelet_type type, int most, starpu_cpu_func_t kernel) {
  return (struct starpu_codelet){
      .type = type, .max_parallelism = most, .cpu_funcs = {kernel}, .nbuffers = 1, .modes = {STARPU_RW}};
}

static int vectors[VECTORS][LENGTH];
static starpu_data_handle_t handles[VECTORS];

static void start_teams(void) {
  struct starpu_conf conf = conf_for(WORKERS);
  conf.sched_policy_name = "peager";
  start_with(conf);
  memset(vectors, 0, sizeof vectors);
  for (int index = 0; index != VECTORS; ++index)
    starpu_vector_data_register(&handles[index], STARPU_MAIN_RAM, (uintptr_t)vectors[index], LENGTH,
                                sizeof(int));
}

static void stop_teams(void) {
  wait_for_all();
  for (int index = 0; index != VECTORS; ++index) starpu_data_unregister(handles[index]);
  starpu_shutdown();
}

static void submit_on(struct starpu_codelet* codelet, int vector, struct meeting* meeting, unsigned context) {
  struct starpu_task* task = task_of(codelet, meeting);
  task->handles[0] = handles[vector];
  CHECK(starpu_task_submit_to_ctx(task, context) == 0);
}

static void teams_of_mixed_sizes_compete(void) {
  static struct meeting meetings[ROUNDS][VECTORS];
  const int most[VECTORS] = {1, 2, 3, INT_MAX, 2};
  struct starpu_codelet codelets[VECTORS];
  start_teams();
  for (int index = 0; index != VECTORS; ++index)
    codelets[index] = team_codelet(STARPU_SPMD, most[index], meet);
  for (int round = 0; round != ROUNDS; ++round) {
    for (int index = 0; index != VECTORS; ++index)
      submit_on(&codelets[index], index, &meetings[round][index], 0);
  }
  stop_teams();
  for (int index = 0; index != VECTORS; ++index) {
    for (int place = 0; place != LENGTH; ++place) CHECK(vectors[index][place] == ROUNDS * place);
    for (int round = 0; round != ROUNDS; ++round) {
      const struct meeting* each = &meetings[round][index];
      CHECK(each->arrived == each->size && each->ranks == (1U << each->size) - 1);
      CHECK(__builtin_popcount(each->workers) == each->size);
      CHECK(!SIDUS_ONLY || each->size == STARPU_MIN(most[index], WORKERS));
    }
  }
}

static unsigned blocked_workers(void) {
  unsigned mask = 0;
  for (int worker = 0; worker != WORKERS; ++worker)
    mask |= starpu_worker_is_blocked_in_parallel(worker) << worker;
  return mask;
}

static void lead(void** buffers, void* argument) {
  (void)buffers;
  struct meeting* meeting = argument;
  ADD(meeting->arrived, 1);
  meeting->size = starpu_combined_worker_get_size();
  meeting->workers = blocked_workers();
}

static void a_fork_join_kernel_is_called_once(void) {
  struct meeting meeting = {0};
  struct starpu_codelet codelet = team_codelet(STARPU_FORKJOIN, INT_MAX, lead);
  start_teams();
  submit_on(&codelet, 0, &meeting, 0);
  stop_teams();
  CHECK(meeting.arrived == 1 && meeting.size >= 1);
  CHECK(!SIDUS_ONLY || (meeting.size == WORKERS && __builtin_popcount(meeting.workers) == WORKERS - 1));
}

#if SIDUS_ONLY
static void* note_blocked(void* mask) {
  *(unsigned*)mask = blocked_workers();
  return mask;
}

static void a_context_without_a_policy_is_a_team(void) {
  start_teams();
  const unsigned asleep = starpu_sched_ctx_create((int[]){0, 1}, 2, "asleep", 0);
  const unsigned awake =
      starpu_sched_ctx_create((int[]){2, 3}, 2, "awake", STARPU_SCHED_CTX_AWAKE_WORKERS, 0);
  CHECK(starpu_sched_ctx_master_get_context(2) == awake);
  CHECK(starpu_sched_ctx_master_get_context(3) == STARPU_NMAX_SCHED_CTXS);

  struct meeting led = {0}, met = {0};
  struct starpu_codelet leading = team_codelet(STARPU_SEQ, 0, lead),
                        meeting = team_codelet(STARPU_SEQ, 0, meet);
  submit_on(&leading, 0, &led, asleep);
  submit_on(&meeting, 0, &met, awake);
  wait_for_all();
  CHECK(led.arrived == 1 && led.size == 2 && led.workers == 2);
  CHECK(met.arrived == 2 && met.workers == 12);

  unsigned blocked = 0;
  CHECK(starpu_sched_ctx_exec_parallel_code(note_blocked, &blocked, awake) == &blocked && blocked == 12);
  CHECK(blocked_workers() == 0);
  int* cpuids = NULL;
  int count = 0;
  starpu_sched_ctx_get_available_cpuids(awake, &cpuids, &count);
  CHECK(count == 2 && cpuids[0] == starpu_worker_get_bindid(2));
  free(cpuids);
  stop_teams();
}
#endif

int main(void) {
  teams_of_mixed_sizes_compete();
  a_fork_join_kernel_is_called_once();
#if SIDUS_ONLY
  a_context_without_a_policy_is_a_team();
#endif
  return 0;
}
