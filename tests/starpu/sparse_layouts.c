/* Sparse matrices and their filters, multiformat data, and void data. */
#include "arrays.h"

enum { ROWS = 4, ENTRIES = 6, BLOCK_CELLS = 6 };
static uint32_t row_starts[] = {0, 2, 2, 5, 6};
static uint32_t row_of[] = {0, 0, 2, 2, 2, 3};
static uint32_t columns[] = {1, 3, 0, 1, 2, 3};

/* The three arrays of any sparse layout. `rows` holds row starts, or each entry's row if nrow is 0. */
struct sparse {
  uintptr_t values, columns, rows;
  uint32_t entries, nrow, first, width;
};

static struct sparse sparse_of(void* m) {
  switch ((int)((struct starpu_csr_interface*)m)->id) {
    case STARPU_CSR_INTERFACE_ID:
      return (struct sparse){STARPU_CSR_GET_NZVAL(m),
                             (uintptr_t)STARPU_CSR_GET_COLIND(m),
                             (uintptr_t)STARPU_CSR_GET_ROWPTR(m),
                             STARPU_CSR_GET_NNZ(m),
                             STARPU_CSR_GET_NROW(m),
                             STARPU_CSR_GET_FIRSTENTRY(m),
                             1};
    case STARPU_BCSR_INTERFACE_ID:
      return (struct sparse){STARPU_BCSR_GET_NZVAL(m),
                             (uintptr_t)STARPU_BCSR_GET_COLIND(m),
                             (uintptr_t)STARPU_BCSR_GET_ROWPTR(m),
                             STARPU_BCSR_GET_NNZ(m),
                             STARPU_BCSR_GET_NROW(m),
                             STARPU_BCSR_GET_FIRSTENTRY(m),
                             STARPU_BCSR_GET_R(m) * STARPU_BCSR_GET_C(m)};
    default:
      return (struct sparse){STARPU_COO_GET_VALUES(m),
                             (uintptr_t)STARPU_COO_GET_COLUMNS(m),
                             (uintptr_t)STARPU_COO_GET_ROWS(m),
                             STARPU_COO_GET_NVALUES(m),
                             0,
                             0,
                             1};
  }
}

/* Adds to each value 1000 times its row, counted from 1 within the handle, and 100 times its column. */
static void mark_on_cpu(void* buffers[], void* argument) {
  (void)argument;
  const struct sparse m = sparse_of(buffers[0]);
  const uint32_t* rows = POINTER(uint32_t, m.rows);
  for (uint32_t i = 0; i < m.entries * m.width; i++) {
    uint32_t entry = i / m.width, row = m.nrow == 0 ? rows[entry] : 0;
    while (m.nrow != 0 && rows[row + 1] - m.first <= entry) row++;
    POINTER(int, m.values)[i] += (int)(1000 * (row + 1) + 100 * POINTER(uint32_t, m.columns)[entry]);
  }
}

#ifdef STARPU_USE_OPENCL
static struct starpu_opencl_program mark_program;
static const char mark_source[] =
    "kernel void mark(global int *values, global uint *columns, global uint *rows, uint nrow, uint first, "
    "uint width) {\n"
    "  uint i = get_global_id(0), entry = i / width, row = nrow == 0 ? rows[entry] : 0;\n"
    "  while (nrow != 0 && rows[row + 1] - first <= entry) row++;\n"
    "  values[i] += 1000 * (row + 1) + 100 * columns[entry];\n"
    "}\n"
    "kernel void to_pairs(global int *plain, global int2 *pairs) {\n"
    "  pairs[get_global_id(0)] = (int2)(1, -1) * plain[get_global_id(0)];\n"
    "}\n"
    "kernel void double_pairs(global int *plain, global int2 *pairs) { pairs[get_global_id(0)] *= 2; }\n";

static void mark_on_opencl(void* buffers[], void* argument) {
  (void)argument;
  struct sparse m = sparse_of(buffers[0]);
  cl_kernel kernel;
  cl_command_queue queue;
  cl_int status;
  CHECK(starpu_opencl_load_kernel(&kernel, &queue, &mark_program, "mark",
                                  starpu_worker_get_devid(starpu_worker_get_id())) == CL_SUCCESS);
  CHECK(starpu_opencl_set_kernel_args(&status, &kernel, sizeof m.values, &m.values, sizeof m.columns,
                                      &m.columns, sizeof m.rows, &m.rows, sizeof m.nrow, &m.nrow,
                                      sizeof m.first, &m.first, sizeof m.width, &m.width, 0) == 6);
  run_kernel(queue, kernel, (size_t)m.entries * m.width);
}
#endif

static struct starpu_codelet mark_codelet = {
    .cpu_funcs = {mark_on_cpu},
#ifdef STARPU_USE_OPENCL
    .opencl_funcs = {mark_on_opencl},
    .opencl_flags = {STARPU_OPENCL_ASYNC},
#endif
    .nbuffers = 1,
    .modes = {STARPU_RW},
};

enum format { CSR, BCSR, COO };

static int width_of(int format) { return format == BCSR ? BLOCK_CELLS : 1; }

static starpu_data_handle_t register_sparse(int format, uint32_t* starts) {
  starpu_data_handle_t handle = NULL;
  const uintptr_t values = (uintptr_t)cells;
  reset_cells();
  if (format == CSR)
    starpu_csr_data_register(&handle, STARPU_MAIN_RAM, ENTRIES, ROWS, values, columns, starts, starts[0],
                             sizeof(int));
  if (format == BCSR)
    starpu_bcsr_data_register(&handle, STARPU_MAIN_RAM, ENTRIES, ROWS, values, columns, starts, starts[0], 2,
                              3, sizeof(int));
  if (format == COO)
    starpu_coo_data_register(&handle, STARPU_MAIN_RAM, 4, ROWS, ENTRIES, columns, row_of, values,
                             sizeof(int));
  return handle;
}

/* `handle` holds the rows from `first_row` up to `end_row`. */
static void mark(starpu_data_handle_t handle, int format, uint32_t first_row, uint32_t end_row) {
  CHECK(starpu_task_insert(&mark_codelet, STARPU_RW, handle, STARPU_EXECUTE_WHERE, tested_workers, 0) == 0);
  for (int i = 0; i < ENTRIES * width_of(format); i++) {
    const int entry = i / width_of(format);
    if (row_of[entry] < first_row || row_of[entry] >= end_row) continue;
    expected_cells[i] += (int)(1000 * (row_of[entry] - first_row + 1) + 100 * columns[entry]);
  }
}

static void kernels_see_every_entry(int format) {
  starpu_data_handle_t handle = register_sparse(format, row_starts);
  mark(handle, format, 0, ROWS);
  mark(handle, format, 0, ROWS);
  starpu_data_unregister(handle);
  check_cells();
}

static void packing_carries_the_structure_too(int format) {
  starpu_data_handle_t handle = register_sparse(format, row_starts), copy;
  starpu_data_register_same(&copy, handle);
  void* packed;
  starpu_ssize_t bytes;
  CHECK(starpu_data_pack(handle, &packed, &bytes) == 0);
  CHECK((size_t)bytes == starpu_data_get_size(handle));
  CHECK(starpu_data_acquire(copy, STARPU_W) == 0);
  CHECK(starpu_data_unpack(copy, packed, bytes) == 0);
  starpu_data_release(copy);
  mark(copy, format, 0, ROWS);
  CHECK(starpu_data_cpy(handle, copy, 0, NULL, NULL) == 0);
  starpu_data_unregister(copy);
  starpu_data_unregister(handle);
  check_cells();
}

static void rows_are_shared_among_children(int format, uint32_t* starts) {
  struct starpu_data_filter halves = {
      .filter_func = format == CSR ? starpu_csr_filter_vertical_block : starpu_bcsr_filter_vertical_block,
      .nchildren = 2};
  starpu_data_handle_t handle = register_sparse(format, starts);
  mark(handle, format, 0, ROWS);
  starpu_data_partition(handle, &halves);
  mark(starpu_data_get_child(handle, 0), format, 0, 2);
  mark(starpu_data_get_child(handle, 1), format, 2, 4);
  starpu_data_unpartition(handle, STARPU_MAIN_RAM);
  mark(handle, format, 0, ROWS);
  starpu_data_unregister(handle);
  check_cells();
}

static void each_block_becomes_a_matrix(void) {
  struct starpu_data_filter blocks = {.filter_func = starpu_bcsr_filter_canonical_block,
                                      .get_nchildren = starpu_bcsr_filter_canonical_block_get_nchildren,
                                      .get_child_ops = starpu_bcsr_filter_canonical_block_child_ops};
  const struct box block = {{3, 2, 1, 1, 1}, {1, 3}};
  starpu_data_handle_t handle = register_sparse(BCSR, row_starts);
  starpu_data_partition(handle, &blocks);
  CHECK(starpu_data_get_nb_children(handle) == ENTRIES);
  CHECK(starpu_matrix_get_nx(starpu_data_get_child(handle, 0)) == 3);
  for (unsigned id = 0; id < ENTRIES; id++)
    check_visit(starpu_data_get_child(handle, id), (size_t)id * BLOCK_CELLS, &block, 5);
  starpu_data_unpartition(handle, STARPU_MAIN_RAM);
  starpu_data_unregister(handle);
  check_cells();
}

static void accessors_give_what_was_registered(void) {
  starpu_data_handle_t h = register_sparse(CSR, row_starts);
  CHECK(starpu_csr_get_nnz(h) == ENTRIES && starpu_csr_get_nrow(h) == ROWS &&
        starpu_csr_get_elemsize(h) == 4);
  CHECK(starpu_csr_get_local_nzval(h) == (uintptr_t)cells && starpu_csr_get_local_colind(h) == columns &&
        starpu_csr_get_local_rowptr(h) == row_starts);
  starpu_data_unregister(h);
  h = register_sparse(BCSR, row_starts);
  CHECK(starpu_bcsr_get_r(h) == 2 && starpu_bcsr_get_c(h) == 3 && starpu_bcsr_get_firstentry(h) == 0);
  CHECK(starpu_bcsr_get_local_nzval(h) == (uintptr_t)cells && starpu_bcsr_get_local_rowptr(h) == row_starts);
  starpu_data_unregister(h);
}

/* The CPU's format is an int, and OpenCL's a pair: the int, and its negation. */
#ifdef STARPU_USE_OPENCL
static void run_on_pairs(void* formats, const char* name) {
  cl_kernel kernel;
  cl_command_queue queue;
  cl_int status;
  CHECK(starpu_opencl_load_kernel(&kernel, &queue, &mark_program, name,
                                  starpu_worker_get_devid(starpu_worker_get_id())) == CL_SUCCESS);
  CHECK(starpu_opencl_set_kernel_args(&status, &kernel, sizeof(void*),
                                      &STARPU_MULTIFORMAT_GET_CPU_PTR(formats), sizeof(void*),
                                      &STARPU_MULTIFORMAT_GET_OPENCL_PTR(formats), 0) == 2);
  run_kernel(queue, kernel, STARPU_MULTIFORMAT_GET_NX(formats));
  CHECK(clFinish(queue) == CL_SUCCESS);
}

static void to_pairs(void* buffers[], void* argument) {
  (void)argument;
  run_on_pairs(buffers[0], "to_pairs");
}

static void double_pairs(void* buffers[], void* argument) {
  (void)argument;
  run_on_pairs(buffers[0], "double_pairs");
}

static void from_pairs(void* buffers[], void* argument) {
  (void)argument;
  const int* pairs = STARPU_MULTIFORMAT_GET_OPENCL_PTR(buffers[0]);
  int* plain = STARPU_MULTIFORMAT_GET_CPU_PTR(buffers[0]);
  for (size_t i = 0; i < STARPU_MULTIFORMAT_GET_NX(buffers[0]); i++) plain[i] = -pairs[2 * i + 1];
}
#endif

static void double_ints(void* buffers[], void* argument) {
  (void)argument;
  int* plain = STARPU_MULTIFORMAT_GET_CPU_PTR(buffers[0]);
  for (size_t i = 0; i < STARPU_MULTIFORMAT_GET_NX(buffers[0]); i++) plain[i] *= 2;
}

static void each_worker_sees_its_own_format(void) {
  static struct starpu_codelet twice = {.cpu_funcs = {double_ints}, .nbuffers = 1, .modes = {STARPU_RW}};
  static struct starpu_multiformat_data_interface_ops formats = {.cpu_elemsize = sizeof(int)};
#ifdef STARPU_USE_OPENCL
  static struct starpu_codelet there = {.opencl_funcs = {to_pairs}, .nbuffers = 1, .modes = {STARPU_RW}};
  static struct starpu_codelet back = {.cpu_funcs = {from_pairs}, .nbuffers = 1, .modes = {STARPU_RW}};
  twice.opencl_funcs[0] = double_pairs;
  formats.opencl_elemsize = 2 * sizeof(int);
  formats.cpu_to_opencl_cl = &there;
  formats.opencl_to_cpu_cl = &back;
#endif
  starpu_data_handle_t handle;
  reset_cells();
  starpu_multiformat_data_register(&handle, STARPU_MAIN_RAM, cells, 50, &formats);
  for (int turn = 0; turn < 6; turn++) {
    CHECK(starpu_task_insert(&twice, STARPU_RW, handle, STARPU_EXECUTE_WHERE,
                             turn % 3 ? tested_workers : STARPU_CPU, STARPU_TASK_SYNCHRONOUS, 1, 0) == 0);
  }
  starpu_data_unregister(handle);
  for (int i = 0; i < 50; i++) expected_cells[i] *= 64;
  check_cells();
}

static void count_turn(void* buffers[], void* argument) {
  (void)buffers;
  int turn;
  starpu_codelet_unpack_args(argument, &turn);
  CHECK(cells[0]++ == turn);
}

static void void_data_orders_tasks(void) {
  static struct starpu_codelet codelet = {
      .cpu_funcs = {count_turn}, .opencl_funcs = {count_turn}, .nbuffers = 1, .modes = {STARPU_RW}};
  starpu_data_handle_t handle;
  reset_cells();
  starpu_void_data_register(&handle);
  CHECK(starpu_data_get_size(handle) == 0 &&
        starpu_data_get_interface_id(handle) == STARPU_VOID_INTERFACE_ID);
  for (int turn = 0; turn < 50; turn++) {
    CHECK(starpu_task_insert(&codelet, STARPU_RW, handle, STARPU_VALUE, &turn, sizeof turn,
                             STARPU_EXECUTE_WHERE, turn % 2 ? tested_workers : STARPU_CPU, 0) == 0);
  }
  starpu_data_unregister(handle);
  CHECK(cells[0] == 50);
}

int main(int argc, char** argv) {
  start_arrays(argc, argv);
#ifdef STARPU_USE_OPENCL
  CHECK(starpu_opencl_load_opencl_from_string(mark_source, &mark_program, NULL) == 0);
#endif
  for (int format = CSR; format <= COO; format++) {
    fprintf(stderr, "format %d\n", format);
    kernels_see_every_entry(format);
    /* StarPU 1.3 cannot pack COO. */
    if (HAS_1_4 || format != COO) packing_carries_the_structure_too(format);
    /* It also cannot cut a matrix that an OpenCL device uses. */
    if (format == COO || (!HAS_1_4 && tested_workers != STARPU_CPU)) continue;
    rows_are_shared_among_children(format, row_starts);
    uint32_t starts_from_one[] = {1, 3, 3, 6, 7};
    if (HAS_1_4) rows_are_shared_among_children(format, starts_from_one);
  }
  each_block_becomes_a_matrix();
  accessors_give_what_was_registered();
  /* StarPU 1.3 aborts in its own copy of these to OpenCL. */
  if (HAS_1_4 || tested_workers == STARPU_CPU) each_worker_sees_its_own_format();
  void_data_orders_tasks();
#ifdef STARPU_USE_OPENCL
  CHECK(starpu_opencl_unload_opencl(&mark_program) == 0);
#endif
  stop_arrays();
  return 0;
}
