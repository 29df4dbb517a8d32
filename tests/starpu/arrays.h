/* One kernel for every dense layout, on CPUs and on OpenCL, and the same work done by hand to compare with.
 */
#ifndef ARRAYS_H
#define ARRAYS_H

#include <starpu.h>

#include "check.h"

#define HAS_1_4 (STARPU_MINOR_VERSION >= 4)
#define RANKS 5
#define CELLS 8192

/* Ints. Dimensions that a layout lacks have an extent of 1. */
struct box {
  uint32_t n[RANKS];
  uint32_t ld[RANKS];
};

static inline uint32_t box_size(const struct box* box) {
  return box->n[0] * box->n[1] * box->n[2] * box->n[3] * box->n[4];
}

static inline size_t box_position(const struct box* box, uint32_t index) {
  size_t position = 0;
  for (int d = 0; d < RANKS; d++) {
    position += (size_t)(index % box->n[d]) * box->ld[d];
    index /= box->n[d];
  }
  return position;
}

static inline struct box box_of(void* array) {
  struct box box = {{1, 1, 1, 1, 1}, {1, 0, 0, 0, 0}};
  switch ((int)((struct starpu_variable_interface*)array)->id) {
    case STARPU_VECTOR_INTERFACE_ID: box.n[0] = STARPU_VECTOR_GET_NX(array); break;
    case STARPU_MATRIX_INTERFACE_ID:
      return (struct box){{STARPU_MATRIX_GET_NX(array), STARPU_MATRIX_GET_NY(array), 1, 1, 1},
                          {1, STARPU_MATRIX_GET_LD(array)}};
    case STARPU_BLOCK_INTERFACE_ID:
      return (struct box){
          {STARPU_BLOCK_GET_NX(array), STARPU_BLOCK_GET_NY(array), STARPU_BLOCK_GET_NZ(array), 1, 1},
          {1, STARPU_BLOCK_GET_LDY(array), STARPU_BLOCK_GET_LDZ(array)}};
#if HAS_1_4
    case STARPU_TENSOR_INTERFACE_ID:
      return (struct box){
          {STARPU_TENSOR_GET_NX(array), STARPU_TENSOR_GET_NY(array), STARPU_TENSOR_GET_NZ(array),
           STARPU_TENSOR_GET_NT(array), 1},
          {1, STARPU_TENSOR_GET_LDY(array), STARPU_TENSOR_GET_LDZ(array), STARPU_TENSOR_GET_LDT(array)}};
    case STARPU_NDIM_INTERFACE_ID:
      for (size_t d = 0; d < STARPU_NDIM_GET_NDIM(array); d++) {
        box.n[d] = STARPU_NDIM_GET_NN(array)[d];
        box.ld[d] = STARPU_NDIM_GET_LDN(array)[d];
      }
      break;
#endif
    default: break;
  }
  return box;
}

/* Lists the elements in order, and adds to each a number that depends on its place. */
static inline void visit(int* cells, const struct box* box, int* listed, int step) {
  for (uint32_t i = 0; i < box_size(box); i++) {
    listed[i] = cells[box_position(box, i)];
    if (step != 0) cells[box_position(box, i)] += step * (int)(i + 1);
  }
}

#define POINTER(type, address) ((type*)(address)) /* NOLINT */

static inline void visit_on_cpu(void* buffers[], void* argument) {
  int step;
  starpu_codelet_unpack_args(argument, &step);
  const struct box box = box_of(buffers[0]);
  CHECK(box_size(&box) == STARPU_VECTOR_GET_NX(buffers[1]));
  visit(POINTER(int, STARPU_VARIABLE_GET_PTR(buffers[0])), &box,
        POINTER(int, STARPU_VECTOR_GET_PTR(buffers[1])), step);
}

#ifdef STARPU_USE_OPENCL
static struct starpu_opencl_program array_program;
static const char array_source[] =
    "kernel void visit(global int *cells, uint first, global int *listed, int step,\n"
    "                  uint n0, uint l0, uint n1, uint l1, uint n2, uint l2, uint n3, uint l3, uint n4, uint "
    "l4) {\n"
    "  uint i = get_global_id(0), j = i / n0, k = j / n1, t = k / n2;\n"
    "  uint at = first + i % n0 * l0 + j % n1 * l1 + k % n2 * l2 + t % n3 * l3 + t / n3 * l4;\n"
    "  listed[i] = cells[at];\n"
    "  if (step != 0) cells[at] += step * (int)(i + 1);\n"
    "}\n";

static inline void run_kernel(cl_command_queue queue, cl_kernel kernel, size_t items) {
  const size_t one = 1;
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &one, 0, NULL, NULL) == CL_SUCCESS);
  CHECK(starpu_opencl_release_kernel(kernel) == CL_SUCCESS);
}

static inline void visit_on_opencl(void* buffers[], void* argument) {
  int step;
  starpu_codelet_unpack_args(argument, &step);
  const struct box box = box_of(buffers[0]);
  CHECK(box_size(&box) == STARPU_VECTOR_GET_NX(buffers[1]));
  const int is_variable = ((struct starpu_variable_interface*)buffers[0])->id == STARPU_VARIABLE_INTERFACE_ID;
  const uintptr_t cells =
      is_variable ? STARPU_VARIABLE_GET_DEV_HANDLE(buffers[0]) : STARPU_VECTOR_GET_DEV_HANDLE(buffers[0]);
  const uintptr_t listed = STARPU_VECTOR_GET_DEV_HANDLE(buffers[1]);
  const cl_uint first = (cl_uint)(STARPU_VARIABLE_GET_OFFSET(buffers[0]) / sizeof(int));
  cl_kernel kernel;
  cl_command_queue queue;
  cl_int status;
  CHECK(starpu_opencl_load_kernel(&kernel, &queue, &array_program, "visit",
                                  starpu_worker_get_devid(starpu_worker_get_id())) == CL_SUCCESS);
  CHECK(starpu_opencl_set_kernel_args(&status, &kernel, sizeof cells, &cells, sizeof first, &first,
                                      sizeof listed, &listed, sizeof step, &step, 0) == 4);
  for (int d = 0; d < RANKS; d++) {
    CHECK(clSetKernelArg(kernel, 4 + 2 * d, sizeof(cl_uint), &box.n[d]) == CL_SUCCESS);
    CHECK(clSetKernelArg(kernel, 5 + 2 * d, sizeof(cl_uint), &box.ld[d]) == CL_SUCCESS);
  }
  run_kernel(queue, kernel, box_size(&box));
}
#endif

static struct starpu_codelet visit_codelet = {
    .cpu_funcs = {visit_on_cpu},
#ifdef STARPU_USE_OPENCL
    .opencl_funcs = {visit_on_opencl},
    .opencl_flags = {STARPU_OPENCL_ASYNC},
#endif
    .nbuffers = STARPU_VARIABLE_NBUFFERS,
};

/* Where the tests run their kernels. */
static unsigned long long tested_workers = STARPU_CPU;

/* With the argument "opencl", kernels run there, and the test is skipped if they cannot. */
static inline void start_arrays(int argc, char** argv) {
  const int on_opencl = argc > 1 && strcmp(argv[1], "opencl") == 0;
  setenv("STARPU_OPENCL_ON_CPUS", "1", 1);
  setenv("STARPU_NOPENCL", on_opencl ? "1" : "0", 1);
  setenv("STARPU_NCUDA", "0", 1);
  CHECK(starpu_init(NULL) == 0);
  if (on_opencl && starpu_opencl_worker_get_count() == 0) {
    starpu_shutdown();
    puts("skipped: there is no OpenCL device");
    exit(77);
  }
  if (on_opencl) tested_workers = STARPU_OPENCL;
#ifdef STARPU_USE_OPENCL
  CHECK(starpu_opencl_load_opencl_from_string(array_source, &array_program, NULL) == 0);
#endif
}

static inline void stop_arrays(void) {
#ifdef STARPU_USE_OPENCL
  CHECK(starpu_opencl_unload_opencl(&array_program) == 0);
#endif
  starpu_shutdown();
}

/* The application's memory, and what it should come to hold. */
static int cells[CELLS], expected_cells[CELLS];

static inline void reset_cells(void) {
  for (int i = 0; i < CELLS; i++) cells[i] = expected_cells[i] = i;
}

static inline void check_cells(void) { CHECK(memcmp(cells, expected_cells, sizeof cells) == 0); }

/* Checks that a task sees in `handle` the box that starts at cell `first`. A step of 0 only reads. */
static inline void check_visit(starpu_data_handle_t handle, size_t first, const struct box* box, int step) {
  static int listed[CELLS], expected[CELLS];
  starpu_data_handle_t list;
  starpu_vector_data_register(&list, STARPU_MAIN_RAM, (uintptr_t)listed, box_size(box), sizeof(int));
  CHECK(starpu_task_insert(&visit_codelet, step != 0 ? STARPU_RW : STARPU_R, handle, STARPU_W, list,
                           STARPU_VALUE, &step, sizeof step, STARPU_EXECUTE_WHERE, tested_workers, 0) == 0);
  starpu_data_unregister(list);
  visit(expected_cells + first, box, expected, step);
  CHECK(memcmp(listed, expected, box_size(box) * sizeof(int)) == 0);
}

/* An ndim array of rank r is NDIM + r; the other layouts are their rank. */
enum layout { VARIABLE, VECTOR, MATRIX, BLOCK, TENSOR, NDIM };

static inline int rank_of(int layout) { return layout >= NDIM ? layout - NDIM : layout; }

/* Padded in every dimension. */
static inline struct box padded_box(int layout) {
  struct box box = {{7, 5, 6, 5, 2}, {1, 9, 50, 310, 1600}};
  for (int d = rank_of(layout); d < RANKS; d++) box.n[d] = 1;
  return box;
}

static inline starpu_data_handle_t register_box(int layout, int home, struct box box) {
  starpu_data_handle_t handle = NULL;
  const uintptr_t ptr = home >= 0 ? (uintptr_t)cells : 0;
  const uint32_t *n = box.n, *ld = box.ld;
  if (layout == VARIABLE) starpu_variable_data_register(&handle, home, ptr, sizeof(int));
  if (layout == VECTOR) starpu_vector_data_register(&handle, home, ptr, n[0], sizeof(int));
  if (layout == MATRIX) starpu_matrix_data_register(&handle, home, ptr, ld[1], n[0], n[1], sizeof(int));
  if (layout == BLOCK)
    starpu_block_data_register(&handle, home, ptr, ld[1], ld[2], n[0], n[1], n[2], sizeof(int));
#if HAS_1_4
  if (layout == TENSOR)
    starpu_tensor_data_register(&handle, home, ptr, ld[1], ld[2], ld[3], n[0], n[1], n[2], n[3], sizeof(int));
  if (layout >= NDIM)
    starpu_ndim_data_register(&handle, home, ptr, box.ld, box.n, rank_of(layout), sizeof(int));
#endif
  return handle;
}

/* Registers `handle`'s data again, with a copy of its layout's operations, as programs that alter them do. */
static inline starpu_data_handle_t with_copied_operations(starpu_data_handle_t handle) {
  static struct starpu_data_interface_ops copies[STARPU_MAX_INTERFACE_ID];
  struct starpu_data_interface_ops* ops = &copies[starpu_data_get_interface_id(handle)];
  if (ops->name == NULL) *ops = *starpu_data_get_interface_ops(handle);
  starpu_data_handle_t again;
  starpu_data_register(&again, STARPU_MAIN_RAM, starpu_data_get_interface_on_node(handle, STARPU_MAIN_RAM),
                       ops);
  starpu_data_unregister(handle);
  return again;
}

#endif
