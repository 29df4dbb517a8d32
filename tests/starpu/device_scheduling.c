/* Contexts, heteroprio, buses and the times of tasks, with an OpenCL worker beside the CPU's. */
#include <schedulers/starpu_heteroprio.h>

#include "crew.h"

enum { DEVICE = 0, CPU = 1, BYTES = 4096, TASKS = 20 };

static void count_on_worker(void** buffers, void* counts) {
  (void)buffers;
  ADD(((int*)counts)[starpu_worker_get_id()], 1);
}
static struct starpu_codelet anywhere = {.cpu_funcs = {count_on_worker},
                                         .opencl_funcs = {count_on_worker},
                                         .opencl_flags = {STARPU_OPENCL_ASYNC},
                                         .nbuffers = STARPU_VARIABLE_NBUFFERS};

static void start_both(const char* policy, void (*callback)(unsigned)) {
  struct starpu_conf conf = conf_for(1);
  conf.nopencl = 1;
  conf.sched_policy_name = policy;
  conf.sched_policy_callback = callback;
  start_with(conf);
  if (starpu_opencl_worker_get_count() != 0) return;
  starpu_shutdown();
  puts("skipped: there is no OpenCL device");
  exit(77);
}

static void expect_on_bus(int from, int to, long long bytes) {
  const int bus = starpu_bus_get_id(from, to);
  struct starpu_profiling_bus_info info;
  CHECK(starpu_bus_get_src(bus) == from && starpu_bus_get_dst(bus) == to);
  CHECK(starpu_bus_get_profiling_info(bus, &info) == 0);
  CHECK(info.transferred_bytes == bytes && info.transfer_count == (bytes != 0));
}

static void a_context_of_one_device_is_profiled(void) {
  static char bytes[BYTES];
  int counts[2] = {0};
  start_both("lws", NULL);
  starpu_profiling_status_set(STARPU_PROFILING_ENABLE);
  const unsigned context =
      starpu_sched_ctx_create((int[]){DEVICE}, 1, "device", STARPU_SCHED_CTX_POLICY_NAME, "dmda", 0);
  starpu_data_handle_t handle;
  starpu_vector_data_register(&handle, STARPU_MAIN_RAM, (uintptr_t)bytes, BYTES, 1);
  CHECK(starpu_data_expected_transfer_time(handle, 1, STARPU_R) == starpu_transfer_predict(0, 1, BYTES));
  CHECK(starpu_transfer_predict(0, 1, BYTES) > 0 &&
        starpu_data_expected_transfer_time(handle, 1, STARPU_W) == 0);
  for (int count = 0; count != TASKS; ++count)
    CHECK(starpu_task_insert(&anywhere, STARPU_RW, handle, STARPU_CL_ARGS_NFREE, counts, sizeof counts,
                             STARPU_SCHED_CTX, context, 0) == 0);
  wait_for_all();
  CHECK(counts[DEVICE] == TASKS && starpu_data_expected_transfer_time(handle, 1, STARPU_R) == 0);
  starpu_data_unregister(handle);

  CHECK(starpu_bus_get_count() == 2 && starpu_bus_get_id(1, 1) == -1);
  expect_on_bus(0, 1, BYTES);
  expect_on_bus(1, 0, BYTES);
  expect_on_bus(0, 1, 0);
  struct starpu_profiling_worker_info info;
  CHECK(starpu_profiling_worker_get_info(DEVICE, &info) == 0 && info.executed_tasks == TASKS);
  CHECK(starpu_timing_timespec_delay_us(&info.executing_time, &info.total_time) >= 0);
  starpu_shutdown();
}

/* Bucket 0 is the CPU's. Both visit bucket 1, which never has enough for the CPU. */
static void share_buckets(unsigned context) {
  starpu_heteroprio_set_nb_prios(context, STARPU_CPU_WORKER, 2);
  starpu_heteroprio_set_mapping(context, STARPU_CPU_WORKER, 0, 1);
  starpu_heteroprio_set_mapping(context, STARPU_CPU_WORKER, 1, 0);
  starpu_heteroprio_set_nb_prios(context, STARPU_OPENCL_WORKER, 1);
  starpu_heteroprio_set_mapping(context, STARPU_OPENCL_WORKER, 0, 1);
  starpu_heteroprio_set_faster_arch(context, STARPU_OPENCL_WORKER, 1);
  starpu_heteroprio_set_arch_slow_factor(context, STARPU_CPU_WORKER, 1, TASKS + 1);
}

static void heteroprio_leaves_a_bucket_to_the_faster_type(void) {
  int counts[2][2] = {{0}};
  start_both("heteroprio", share_buckets);
  for (int count = 0; count != 2 * TASKS; ++count) {
    struct starpu_task* task = task_of(&anywhere, counts[count % 2]);
    task->priority = count % 2;
    submit(task);
  }
  wait_for_all();
  CHECK(counts[0][CPU] == TASKS && counts[1][DEVICE] == TASKS);
  starpu_shutdown();
}

int main(void) {
  CHECK(setenv("STARPU_OPENCL_ON_CPUS", "1", 1) == 0);
  a_context_of_one_device_is_profiled();
  heteroprio_leaves_a_bucket_to_the_faster_type();
  return 0;
}
