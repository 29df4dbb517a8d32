/* StarPU 1.4's C interface, on Sidus: everything but MPI, and starting and stopping.
 *
 * Programs expect any one header to bring in the rest. So each includes this one ahead of its own guard, and
 * the list below alone decides the order. */
#ifndef SIDUS_STARPU_H
#define SIDUS_STARPU_H

#include <assert.h>
#include <errno.h>
#include <hwloc.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/types.h>
#include <time.h>
#include <unistd.h>

/* clang-format off */
#include <starpu_config.h>
#include <starpu_util.h>
#include <starpu_thread.h>
#include <starpu_thread_util.h>
#include <starpu_hash.h>
#include <starpu_rand.h>
#include <starpu_bitmap.h>
#include <starpu_stdlib.h>
#include <starpu_opencl.h>
#include <starpu_cuda.h>
#include <starpu_cublas.h>
#include <starpu_data.h>
#include <starpu_data_interfaces.h>
#include <starpu_data_filters.h>
#include <starpu_task_dep.h>
#include <starpu_worker.h>
#include <starpu_task.h>
#include <starpu_task_list.h>
#include <starpu_task_util.h>
#include <starpu_helper.h>
#include <starpu_perfmodel.h>
#include <starpu_task_bundle.h>
#include <starpu_perf_monitoring.h>
#include <starpu_sched_ctx.h>
#include <starpu_scheduler.h>
#include <starpu_profiling.h>
#include <starpu_fxt.h>
#include <starpu_bound.h>
#include <starpu_disk.h>
#include <starpu_expert.h>
#include <starpu_driver.h>
#include <starpu_tree.h>
#include <starpu_parallel_worker.h>
#include <starpu_clusters.h>
#include <starpu_deprecated_api.h>
/* clang-format on */

SIDUS_BEGIN_C_API

struct starpu_driver;
struct starpu_sched_policy;

/* Fill it with starpu_conf_init first. A count of -1 leaves the choice to the runtime. */
struct starpu_conf {
  int magic;
  int will_use_mpi;
  const char* sched_policy_name;
  struct starpu_sched_policy* sched_policy;
  void (*sched_policy_callback)(unsigned sched_ctx_id);
  int precedence_over_environment_variables;
  int ncpus;
  int reserve_ncpus;
  int ncuda;
  int nhip;
  int nopencl;
  int nmax_fpga;
  int nmpi_ms;
  int ntcpip_ms;
  unsigned use_explicit_workers_bindid;
  unsigned workers_bindid[STARPU_NMAXWORKERS];
  unsigned use_explicit_workers_cuda_gpuid;
  unsigned workers_cuda_gpuid[STARPU_NMAXWORKERS];
  unsigned use_explicit_workers_hip_gpuid;
  unsigned workers_hip_gpuid[STARPU_NMAXWORKERS];
  unsigned use_explicit_workers_opencl_gpuid;
  unsigned workers_opencl_gpuid[STARPU_NMAXWORKERS];
  int bus_calibrate;
  int calibrate;
  int data_locality_enforce;
  int single_combined_worker;
  int disable_asynchronous_copy;
  int disable_asynchronous_cuda_copy;
  int disable_asynchronous_hip_copy;
  int disable_asynchronous_opencl_copy;
  int disable_asynchronous_mpi_ms_copy;
  int disable_asynchronous_tcpip_ms_copy;
  int disable_asynchronous_max_fpga_copy;
  int enable_map;                         /* a hint: data is always copied */
  unsigned* cuda_opengl_interoperability; /* a hint: CUDA needs no preparation for OpenGL */
  unsigned n_cuda_opengl_interoperability;
  struct starpu_driver* not_launched_drivers;
  unsigned n_not_launched_drivers;
  uint64_t trace_buffer_size;
  int global_sched_ctx_min_priority;
  int global_sched_ctx_max_priority;
  int catch_signals;
  unsigned start_perf_counter_collection;
  unsigned driver_spinning_backoff_min;
  unsigned driver_spinning_backoff_max;
};

int starpu_conf_init(struct starpu_conf* conf);
int starpu_conf_noworker(struct starpu_conf* conf);

/* NULL asks for the defaults. Calls nest. -ENODEV means that there is no worker. */
int starpu_init(struct starpu_conf* conf);
int starpu_initialize(struct starpu_conf* conf, int* argc, char*** argv);
int starpu_is_initialized(void);
void starpu_wait_initialized(void);
void starpu_shutdown(void);

/* Paused workers take no new task. Calls nest. */
void starpu_pause(void);
void starpu_resume(void);
int starpu_is_paused(void);

void starpu_topology_print(FILE* output);
int starpu_asynchronous_copy_disabled(void);
int starpu_asynchronous_cuda_copy_disabled(void);
int starpu_asynchronous_opencl_copy_disabled(void);
void starpu_display_stats(void);
void starpu_get_version(int* major, int* minor, int* release);

SIDUS_END_C_API

#endif
