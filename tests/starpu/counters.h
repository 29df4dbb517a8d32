/* Handles that hold one number, and codelets that work on them, on CPUs and on OpenCL. */
#ifndef COUNTERS_H
#define COUNTERS_H

#include <starpu.h>

#include "check.h"

#define HAS_1_4 (STARPU_MINOR_VERSION >= 4)
#define NUMBER(descriptor) (*(unsigned*)STARPU_VARIABLE_GET_PTR(descriptor)) /* NOLINT */
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)
#define COUNT(variable) __atomic_add_fetch(&(variable), 1, __ATOMIC_SEQ_CST)

/* Each makes its first buffer `times` itself, `plus` a constant, plus the second buffer if there is one. */
struct step {
  unsigned times, plus, buffers;
};

static inline void step_on_cpu(void* buffers[], struct step how) {
  NUMBER(buffers[0]) = (how.times != 0 ? NUMBER(buffers[0]) * how.times : 0) + how.plus +
                       (how.buffers > 1 ? NUMBER(buffers[1]) : 0);
}

#ifdef STARPU_USE_OPENCL
static struct starpu_opencl_program step_program;
static const char step_source[] =
    "kernel void advance(global uint *x, uint at, global uint *y, uint from, uint times, uint plus, uint "
    "buffers) {\n"
    "  x[at] = x[at] * times + plus + (buffers > 1 ? y[from] : 0);\n"
    "}\n";

static inline void step_in_buffers(uintptr_t x, size_t x_offset, uintptr_t y, size_t y_offset,
                                   struct step how) {
  const cl_uint at = (cl_uint)(x_offset / sizeof at), from = (cl_uint)(y_offset / sizeof from);
  const size_t one = 1;
  cl_kernel kernel;
  cl_command_queue queue;
  cl_int status;
  CHECK(starpu_opencl_load_kernel(&kernel, &queue, &step_program, "advance",
                                  starpu_worker_get_devid(starpu_worker_get_id())) == CL_SUCCESS);
  CHECK(starpu_opencl_set_kernel_args(&status, &kernel, sizeof x, &x, sizeof at, &at, sizeof y, &y,
                                      sizeof from, &from, sizeof how.times, &how.times, sizeof how.plus,
                                      &how.plus, sizeof how.buffers, &how.buffers, 0) == 7);
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL) == CL_SUCCESS);
  CHECK(starpu_opencl_release_kernel(kernel) == CL_SUCCESS);
}

static inline void step_on_opencl(void* buffers[], struct step how) {
  void* other = buffers[how.buffers - 1];
  step_in_buffers(STARPU_VARIABLE_GET_DEV_HANDLE(buffers[0]), STARPU_VARIABLE_GET_OFFSET(buffers[0]),
                  STARPU_VARIABLE_GET_DEV_HANDLE(other), STARPU_VARIABLE_GET_OFFSET(other), how);
}
#define ON_OPENCL(function) .opencl_funcs = {function}, .opencl_flags = {STARPU_OPENCL_ASYNC},
#else
#define step_on_opencl step_on_cpu
#define ON_OPENCL(function)
#endif

#define STEP_CODELET(codelet, times, plus, buffers, ...)                                         \
  __attribute__((unused)) static void codelet##_on_cpu(void* descriptors[], void* argument) {    \
    (void)argument;                                                                              \
    step_on_cpu(descriptors, (struct step){times, plus, buffers});                               \
  }                                                                                              \
  __attribute__((unused)) static void codelet##_on_opencl(void* descriptors[], void* argument) { \
    (void)argument;                                                                              \
    step_on_opencl(descriptors, (struct step){times, plus, buffers});                            \
  }                                                                                              \
  __attribute__((unused)) static struct starpu_codelet codelet = {                               \
      .cpu_funcs = {codelet##_on_cpu},                                                           \
      ON_OPENCL(codelet##_on_opencl).nbuffers = (buffers),                                       \
      .modes = {__VA_ARGS__},                                                                    \
      .name = #codelet}

STEP_CODELET(set_to_0, 0, 0, 1, STARPU_W);
STEP_CODELET(set_to_7, 0, 7, 1, STARPU_W);
STEP_CODELET(add_1, 1, 1, 1, STARPU_RW);
STEP_CODELET(triple, 3, 0, 1, STARPU_RW);
STEP_CODELET(add_other, 1, 0, 2, STARPU_RW, STARPU_R);

/* Where `run` puts its tasks, and that memory. */
static unsigned long long tested_workers = STARPU_CPU;
static int tested_node = STARPU_MAIN_RAM;

static inline struct starpu_task* task_on(struct starpu_codelet* codelet, starpu_data_handle_t first,
                                          starpu_data_handle_t second) {
  struct starpu_task* task = starpu_task_create();
  task->cl = codelet;
  task->where = (int32_t)tested_workers;
  task->handles[0] = first;
  task->handles[1] = second;
  return task;
}

static inline void run(struct starpu_codelet* codelet, starpu_data_handle_t handle) {
  CHECK(starpu_task_submit(task_on(codelet, handle, NULL)) == 0);
}

static inline starpu_data_handle_t counter(unsigned* home) {
  starpu_data_handle_t handle;
  starpu_variable_data_register(&handle, home != NULL ? STARPU_MAIN_RAM : -1, (uintptr_t)home, sizeof *home);
  return handle;
}

static inline unsigned value_of(starpu_data_handle_t handle) {
  CHECK(starpu_data_acquire(handle, STARPU_R) == 0);
  const unsigned value = *(unsigned*)starpu_data_get_local_ptr(handle);
  starpu_data_release(handle);
  return value;
}

static inline void count_call(void* calls) { COUNT(*(int*)calls); }

/* Three CPU workers. With the argument "opencl", a device too, or else the test is skipped. */
static inline void start_counters(int argc, char** argv) {
  const int on_opencl = argc > 1 && strcmp(argv[1], "opencl") == 0;
  setenv("STARPU_NCPU", "3", 1);
  setenv("STARPU_OPENCL_ON_CPUS", "1", 1);
  setenv("STARPU_NOPENCL", on_opencl ? "1" : "0", 1);
  setenv("STARPU_NCUDA", "0", 1);
  CHECK(starpu_init(NULL) == 0);
  if (!on_opencl) return;
  if (starpu_opencl_worker_get_count() == 0) {
    starpu_shutdown();
    puts("skipped: there is no OpenCL device");
    exit(77);
  }
  tested_workers = STARPU_OPENCL;
  tested_node = (int)starpu_worker_get_memory_node(starpu_worker_get_by_type(STARPU_OPENCL_WORKER, 0));
#ifdef STARPU_USE_OPENCL
  CHECK(starpu_opencl_load_opencl_from_string(step_source, &step_program, NULL) == 0);
#endif
}

static inline void stop_counters(void) {
#ifdef STARPU_USE_OPENCL
  if (tested_workers == STARPU_OPENCL) CHECK(starpu_opencl_unload_opencl(&step_program) == 0);
#endif
  starpu_shutdown();
}

#endif
