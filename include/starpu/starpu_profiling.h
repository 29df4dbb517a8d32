/* What tasks, workers and buses have done. */
#include <starpu.h>

#ifndef SIDUS_STARPU_PROFILING_H
#define SIDUS_STARPU_PROFILING_H

SIDUS_BEGIN_C_API

#define STARPU_PROFILING_DISABLE 0
#define STARPU_PROFILING_ENABLE 1
#define STARPU_NS_PER_S 1000000000

/* Times are starpu_timing_now's. Cycles and energy are not measured, and stay 0. */
struct starpu_profiling_task_info {
  struct timespec submit_time;
  struct timespec push_start_time;
  struct timespec push_end_time;
  struct timespec pop_start_time;
  struct timespec pop_end_time;
  struct timespec acquire_data_start_time;
  struct timespec acquire_data_end_time;
  struct timespec start_time;
  struct timespec end_time;
  struct timespec release_data_start_time;
  struct timespec release_data_end_time;
  struct timespec callback_start_time;
  struct timespec callback_end_time;
  int workerid;
  uint64_t used_cycles;
  uint64_t stall_cycles;
  double energy_consumed;
};

struct starpu_profiling_worker_info {
  struct timespec start_time;
  struct timespec total_time;
  struct timespec executing_time;
  struct timespec sleeping_time; /* all the time outside kernels */
  int executed_tasks;
  uint64_t used_cycles;
  uint64_t stall_cycles;
  double energy_consumed;
  double flops;
};

struct starpu_profiling_bus_info {
  struct timespec start_time;
  struct timespec total_time;
  long long transferred_bytes;
  int transfer_count;
};

/* Starts the counters again. */
void starpu_profiling_init(void);
/* Returns the previous status. Enabling starts the counters again, and applies to tasks submitted from then
 * on. It may come before starpu_init, and outlasts starpu_shutdown. */
int starpu_profiling_status_set(int status);
int starpu_profiling_status_get(void);
void starpu_profiling_set_id(int id);

/* Reading a worker's or a bus's counters starts them again. `info` may be NULL. */
int starpu_profiling_worker_get_info(int worker, struct starpu_profiling_worker_info* info);
int starpu_bus_get_profiling_info(int bus, struct starpu_profiling_bus_info* info);

/* A bus is one direction between two memory nodes. The id is -1 where there is none. */
int starpu_bus_get_count(void);
int starpu_bus_get_id(int from, int to);
int starpu_bus_get_src(int bus);
int starpu_bus_get_dst(int bus);

/* To stderr, if STARPU_BUS_STATS or STARPU_WORKER_STATS is set. */
void starpu_profiling_bus_helper_display_summary(void);
void starpu_profiling_worker_helper_display_summary(void);

double starpu_timing_timespec_to_us(struct timespec* time);
double starpu_timing_timespec_delay_us(struct timespec* start, struct timespec* end);
void starpu_timespec_clear(struct timespec* time);
void starpu_timespec_add(const struct timespec* first, const struct timespec* second, struct timespec* sum);
void starpu_timespec_accumulate(struct timespec* sum, const struct timespec* more);
void starpu_timespec_sub(const struct timespec* first, const struct timespec* second,
                         struct timespec* difference);
#define starpu_timespec_cmp(first, second, OPERATOR)                              \
  ((first)->tv_sec != (second)->tv_sec ? (first)->tv_sec OPERATOR(second)->tv_sec \
                                       : (first)->tv_nsec OPERATOR(second)->tv_nsec)

SIDUS_END_C_API

#endif
