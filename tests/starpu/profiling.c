/* The times of tasks, and the counters of workers. */
#include "crew.h"

enum { WORKERS = 2, TASKS = 12 };

struct run {
  double began, ended;
  int worker;
  int called_back;
};

static void note_times(void** buffers, void* argument) {
  (void)buffers;
  struct run* run = argument;
  run->worker = starpu_worker_get_id();
  run->began = starpu_timing_now();
  do run->ended = starpu_timing_now();
  while (run->ended < run->began + 100);
}
static struct starpu_codelet timed = {.cpu_funcs = {note_times}};

static void compare_times(void* argument) {
  struct run* run = argument;
  struct starpu_profiling_task_info* info = starpu_task_get_current()->profiling_info;
  CHECK(info != NULL && info->workerid == run->worker);
  CHECK(starpu_timing_timespec_delay_us(&info->submit_time, &info->start_time) >= 0);
  CHECK(starpu_timing_timespec_to_us(&info->start_time) <= run->began + 1);
  CHECK(starpu_timing_timespec_to_us(&info->end_time) >= run->ended - 1);
  CHECK(starpu_timing_timespec_to_us(&info->end_time) <= starpu_timing_now() + 1);
  run->called_back = 1;
}

static void tasks_and_workers_are_accounted(void) {
  struct run runs[TASKS] = {{0}};
  start_cpus(WORKERS);
  CHECK(starpu_profiling_status_set(STARPU_PROFILING_ENABLE) == STARPU_PROFILING_DISABLE);
  CHECK(starpu_profiling_status_get() == STARPU_PROFILING_ENABLE);
  for (struct run* each = runs; each != runs + TASKS; ++each) {
    CHECK(starpu_task_insert(&timed, STARPU_CL_ARGS_NFREE, each, sizeof *each, STARPU_CALLBACK_WITH_ARG_NFREE,
                             compare_times, each, STARPU_FLOPS, 5.0, 0) == 0);
  }
  wait_for_all();
  for (int worker = 0; worker != WORKERS; ++worker) {
    int count = 0;
    for (struct run* each = runs; each != runs + TASKS; ++each) {
      CHECK(each->called_back);
      count += each->worker == worker;
    }
    struct starpu_profiling_worker_info info;
    CHECK(starpu_profiling_worker_get_info(worker, &info) == 0);
    CHECK(info.executed_tasks == count && info.flops == 5.0 * count);
    CHECK(starpu_timing_timespec_to_us(&info.executing_time) >= 99.0 * count);
    CHECK(starpu_timing_timespec_delay_us(&info.executing_time, &info.total_time) >= 0);
    CHECK(starpu_profiling_worker_get_info(worker, &info) == 0 && info.executed_tasks == 0);
  }

  CHECK(starpu_profiling_status_set(STARPU_PROFILING_DISABLE) == STARPU_PROFILING_ENABLE);
  struct starpu_task* task = task_of(&timed, runs);
  task->destroy = 0;
  submit(task);
  wait_for_all();
  CHECK(task->profiling_info == NULL);
  starpu_task_destroy(task);
  starpu_shutdown();
}

static void the_environment_enables_it(void) {
  CHECK(setenv("STARPU_PROFILING", "1", 1) == 0);
  start_cpus(1);
  CHECK(unsetenv("STARPU_PROFILING") == 0 && starpu_profiling_status_get() == STARPU_PROFILING_ENABLE);
  struct starpu_task* empty = starpu_task_create();
  empty->destroy = empty->detach = 0;
  submit(empty);
  CHECK(starpu_task_wait(empty) == 0 && empty->profiling_info != NULL);
  starpu_task_destroy(empty);
  CHECK(starpu_bus_get_count() == 0);
  starpu_shutdown();
}

static void times_carry(void) {
  struct timespec first = {1, 900000000}, second = {2, 200000000}, result;
  starpu_timespec_add(&first, &second, &result);
  CHECK(result.tv_sec == 4 && result.tv_nsec == 100000000);
  starpu_timespec_sub(&second, &first, &result);
  CHECK(result.tv_sec == 0 && result.tv_nsec == 300000000);
  starpu_timespec_accumulate(&result, &first);
  CHECK(starpu_timespec_cmp(&result, &second, ==) && starpu_timespec_cmp(&first, &second, <));
  CHECK(starpu_timing_timespec_delay_us(&first, &second) == 300000);
}

#if SIDUS_ONLY
static void what_is_not_offered_says_so(void) {
  double bound = 1;
  starpu_bound_start(0, 0);
  starpu_bound_stop();
  starpu_bound_compute(&bound, NULL, 0);
  CHECK(bound == 0 && !starpu_fxt_is_enabled());
}
#endif

int main(void) {
  tasks_and_workers_are_accounted();
  the_environment_enables_it();
  times_carry();
#if SIDUS_ONLY
  what_is_not_offered_says_so();
#endif
  return 0;
}
