/* Each layout as a message: the built-in ones, and an application's, packed or through a datatype. */
#include "ranks.h"

/* Sends `out` to the next rank, receives `in` from the previous one, and unregisters `out`. */
static void pass_on(starpu_data_handle_t out, starpu_data_handle_t in) {
  CHECK(starpu_mpi_irecv_detached(in, previous_rank, 1, WORLD, NULL, NULL) == 0);
  CHECK(starpu_mpi_isend_detached(out, next_rank, 1, WORLD, NULL, NULL) == 0);
  starpu_data_unregister(out);
}

static int cell_of(int owner, unsigned index) { return (int)index * 8 + owner; }

static int* numbered_cells(unsigned count) {
  int* cells = malloc(count * sizeof(int));
  CHECK(cells != NULL);
  for (unsigned index = 0; index != count; ++index) cells[index] = cell_of(rank, index);
  return cells;
}

/* What arrived is the previous rank's, and the padding is still this one's. */
static void check_cells(const int* cells, unsigned ld, unsigned sent_ld, unsigned nx, unsigned rows) {
  for (unsigned index = 0; index != ld * rows; ++index) {
    const unsigned x = index % ld, y = index / ld;
    CHECK(cells[index] == (x < nx ? cell_of(previous_rank, y * sent_ld + x) : cell_of(rank, index)));
  }
}

static void vectors_are_allocated_by_their_receive(unsigned length) {
  int* mine = numbered_cells(length);
  starpu_data_handle_t out = NULL, in = NULL;
  starpu_vector_data_register(&out, STARPU_MAIN_RAM, (uintptr_t)mine, length, sizeof(int));
  starpu_vector_data_register(&in, -1, 0, length, sizeof(int));
  pass_on(out, in);
  CHECK(starpu_data_acquire(in, STARPU_R) == 0);
  check_cells(starpu_data_handle_to_pointer(in, STARPU_MAIN_RAM), length, length, length, 1);
  starpu_data_release(in);
  starpu_data_unregister(in);
  free(mine);
}

static void a_received_value_is_at_hand_without_an_acquire(void) {
  int* mine = numbered_cells(6);
  starpu_data_handle_t out = NULL, in = NULL;
  starpu_matrix_data_register(&out, STARPU_MAIN_RAM, (uintptr_t)mine, 3, 3, 2, sizeof(int));
  starpu_matrix_data_register(&in, -1, 0, 3, 3, 2, sizeof(int));
  CHECK(starpu_mpi_isend_detached(out, next_rank, 1, WORLD, NULL, NULL) == 0);
  CHECK(starpu_mpi_recv(in, previous_rank, 1, WORLD, MPI_STATUS_IGNORE) == 0);
  check_cells((int*)starpu_matrix_get_local_ptr(in), starpu_matrix_get_local_ld(in), 3, 3, 2);
  starpu_data_unregister(out);
  starpu_data_unregister(in);
  free(mine);
}

static void only_the_contents_of_a_matrix_travel(unsigned side) {
  int *mine = numbered_cells((side + 3) * side), *got = numbered_cells((side + 1) * side);
  starpu_data_handle_t out = NULL, in = NULL;
  starpu_matrix_data_register(&out, STARPU_MAIN_RAM, (uintptr_t)mine, side + 3, side, side, sizeof(int));
  starpu_matrix_data_register(&in, STARPU_MAIN_RAM, (uintptr_t)got, side + 1, side, side, sizeof(int));
  take_bytes_sent(next_rank);
  pass_on(out, in);
  starpu_data_unregister(in);
  check_cells(got, side + 1, side + 3, side, side);
  CHECK(take_bytes_sent(next_rank) == sizeof(int) * side * side);
  free(mine);
  free(got);
}

static void blocks_and_their_kin_travel(int dimensions) {
  int *mine = numbered_cells(5 * 6), *got = numbered_cells(4 * 6);
  starpu_data_handle_t handles[2];
  for (unsigned side = 0; side != 2; ++side) {
    const uintptr_t cells = (uintptr_t)(side == 0 ? mine : got);
    const uint32_t ld = 5 - side;
    if (dimensions == 3)
      starpu_block_data_register(&handles[side], 0, cells, ld, 2 * ld, 3, 2, 3, sizeof(int));
#if SINCE_1_4
    uint32_t strides[] = {1, ld, ld, 2 * ld, 2 * ld}, extents[] = {3, 1, 2, 1, 3};
    if (dimensions == 4)
      starpu_tensor_data_register(&handles[side], 0, cells, ld, 2 * ld, 2 * ld, 3, 2, 1, 3, sizeof(int));
    if (dimensions == 5)
      starpu_ndim_data_register(&handles[side], 0, cells, strides, extents, 5, sizeof(int));
#endif
  }
  pass_on(handles[0], handles[1]);
  starpu_data_unregister(handles[1]);
  check_cells(got, 4, 5, 3, 6);
  free(mine);
  free(got);
}

static void sparse_and_empty_handles_travel(void) {
  int values[] = {rank, rank + 1, rank + 2}, got_values[3] = {0};
  uint32_t columns[] = {0, 1, 1}, rows[] = {0, 2, 3}, got_columns[3] = {0}, got_rows[3] = {0};
  starpu_data_handle_t out = NULL, in = NULL;
  starpu_csr_data_register(&out, 0, 3, 2, (uintptr_t)values, columns, rows, 0, sizeof(int));
  starpu_csr_data_register(&in, 0, 3, 2, (uintptr_t)got_values, got_columns, got_rows, 0, sizeof(int));
  pass_on(out, in);
  starpu_data_unregister(in);
  CHECK(got_values[0] == previous_rank && got_values[2] == previous_rank + 2);
  CHECK(memcmp(columns, got_columns, sizeof columns) == 0 && memcmp(rows, got_rows, sizeof rows) == 0);

  starpu_void_data_register(&out);
  starpu_void_data_register(&in);
  pass_on(out, in);
  CHECK(starpu_task_insert(&visit, STARPU_R, in, 0) == 0 && take_visits() == 1);
  starpu_data_unregister(in);
}

static void the_children_of_a_partition_travel(void) {
  int* cells = numbered_cells(8);
  starpu_data_handle_t whole = NULL, halves[2];
  struct starpu_data_filter in_two = {.filter_func = starpu_vector_filter_block, .nchildren = 2};
  starpu_vector_data_register(&whole, STARPU_MAIN_RAM, (uintptr_t)cells, 8, sizeof(int));
  starpu_data_partition_plan(whole, &in_two, halves);
  starpu_data_partition_submit(whole, 2, halves);
  CHECK(starpu_mpi_irecv_detached(halves[1], previous_rank, 1, WORLD, NULL, NULL) == 0);
  CHECK(starpu_mpi_isend_detached(halves[0], next_rank, 1, WORLD, NULL, NULL) == 0);
  starpu_data_unpartition_submit(whole, 2, halves, STARPU_MAIN_RAM);
  starpu_data_partition_clean(whole, 2, halves);
  starpu_data_unregister(whole);
  check_cells(cells + 4, 4, 4, 4, 1);
  CHECK(cells[3] == cell_of(rank, 3));
  free(cells);
}

/* An application's layout: `count` ints, each `stride` after the last. */
struct comb {
  int* cells;
  unsigned count;
  unsigned stride;
};

static int packs, datatypes_built, datatypes_freed;

static struct comb* comb_on(starpu_data_handle_t handle, unsigned node) {
  return starpu_data_get_interface_on_node(handle, node);
}

#if SINCE_1_4
static void register_comb(starpu_data_handle_t handle, int home, void* given) {
#else
static void register_comb(starpu_data_handle_t handle, unsigned home, void* given) {
#endif
  for (unsigned node = 0; node != STARPU_MAXNODES; ++node) {
    *comb_on(handle, node) = *(struct comb*)given;
    if (node != (unsigned)home) comb_on(handle, node)->cells = NULL;
  }
}

static starpu_ssize_t allocate_comb(void* descriptor, unsigned node) {
  struct comb* comb = descriptor;
  const size_t bytes = sizeof(int) * comb->count * comb->stride;
  comb->cells = (int*)starpu_malloc_on_node(node, bytes);
  return comb->cells != NULL ? (starpu_ssize_t)bytes : -ENOMEM;
}

static void free_comb(void* descriptor, unsigned node) {
  struct comb* comb = descriptor;
  starpu_free_on_node(node, (uintptr_t)comb->cells, sizeof(int) * comb->count * comb->stride);
}

static void* comb_cells(void* descriptor, unsigned node) {
  (void)node;
  return ((struct comb*)descriptor)->cells;
}

static size_t comb_bytes(starpu_data_handle_t handle) { return comb_on(handle, 0)->count * sizeof(int); }

static uint32_t comb_footprint(starpu_data_handle_t handle) {
  return comb_on(handle, 0)->count * 8 + comb_on(handle, 0)->stride;
}

static int compare_combs(void* first, void* second) {
  const struct comb *left = first, *right = second;
  return left->count == right->count && left->stride == right->stride;
}

static int pack_comb(starpu_data_handle_t handle, unsigned node, void** packed, starpu_ssize_t* bytes) {
  *bytes = (starpu_ssize_t)comb_bytes(handle);
  if (packed == NULL) return 0;
  count_call(&packs);
  const struct comb* comb = comb_on(handle, node);
  int* row = *packed = (void*)starpu_malloc_on_node_flags(node, comb_bytes(handle), 0);
  for (size_t index = 0; index != comb->count; ++index) row[index] = comb->cells[index * comb->stride];
  return 0;
}

static int peek_comb(starpu_data_handle_t handle, unsigned node, void* packed, size_t bytes) {
  const struct comb* comb = comb_on(handle, node);
  CHECK(bytes == comb_bytes(handle));
  for (size_t index = 0; index != comb->count; ++index)
    comb->cells[index * comb->stride] = ((int*)packed)[index];
  return 0;
}

static int unpack_comb(starpu_data_handle_t handle, unsigned node, void* packed, size_t bytes) {
  peek_comb(handle, node, packed, bytes);
  starpu_free_on_node_flags(node, (uintptr_t)packed, bytes, 0);
  return 0;
}

static const struct starpu_data_copy_methods comb_copies;
static struct starpu_data_interface_ops comb_ops = {.register_data_handle = register_comb,
                                                    .allocate_data_on_node = allocate_comb,
                                                    .free_data_on_node = free_comb,
                                                    .copy_methods = &comb_copies,
                                                    .to_pointer = comb_cells,
                                                    .get_size = comb_bytes,
                                                    .footprint = comb_footprint,
                                                    .compare = compare_combs,
                                                    .interfaceid = STARPU_UNKNOWN_INTERFACE_ID,
                                                    .interface_size = sizeof(struct comb),
                                                    .pack_data = pack_comb,
                                                    .unpack_data = unpack_comb};

static int build_comb_datatype(starpu_data_handle_t handle, MPI_Datatype* type) {
  const struct comb* comb = comb_on(handle, STARPU_MAIN_RAM);
  count_call(&datatypes_built);
  MPI_Type_vector((int)comb->count, 1, (int)comb->stride, MPI_INT, type);
  return MPI_Type_commit(type);
}

static void free_comb_datatype(MPI_Datatype* type) {
  count_call(&datatypes_freed);
  MPI_Type_free(type);
}

/* Small and large ones, from a comb with gaps to one without and back. Gives the number that were packed. */
static int pass_combs(void) {
  packs = datatypes_built = datatypes_freed = 0;
  for (unsigned trial = 0; trial != 4; ++trial) {
    const unsigned count = trial < 2 ? 5 : 30000, stride = 1 + trial % 2;
    struct comb mine = {numbered_cells(count * stride), count, stride}, blank = {NULL, count, 3 - stride};
    starpu_data_handle_t out = NULL, in = NULL;
    starpu_data_register(&out, STARPU_MAIN_RAM, &mine, &comb_ops);
    starpu_data_register(&in, -1, &blank, &comb_ops);
    take_bytes_sent(next_rank);
    CHECK(starpu_mpi_irecv_detached(in, previous_rank, 1, WORLD, NULL, NULL) == 0);
    CHECK(starpu_mpi_isend_detached(out, next_rank, 1, WORLD, NULL, NULL) == 0);
    CHECK(starpu_data_acquire(in, STARPU_R) == 0);
    const int* got = comb_on(in, STARPU_MAIN_RAM)->cells;
    for (unsigned index = 0; index != count; ++index)
      CHECK(got[(size_t)index * blank.stride] == cell_of(previous_rank, index * stride));
    starpu_data_release(in);
    CHECK(take_bytes_sent(next_rank) == count * sizeof(int));
    starpu_data_unregister(out);
    starpu_data_unregister(in);
    free(mine.cells);
  }
  CHECK(calls_in(&datatypes_built) == calls_in(&datatypes_freed));
  return calls_in(&packs);
}

static void pass_a_short_comb(unsigned stride) {
  struct comb mine = {numbered_cells(3), 3, 1}, longer = {numbered_cells(5 * stride), 5, stride};
  starpu_data_handle_t out = NULL, in = NULL;
  starpu_data_register(&out, STARPU_MAIN_RAM, &mine, &comb_ops);
  starpu_data_register(&in, STARPU_MAIN_RAM, &longer, &comb_ops);
  CHECK(starpu_mpi_irecv_detached(in, previous_rank, 1, WORLD, NULL, NULL) == 0);
  CHECK(starpu_mpi_isend_detached(out, next_rank, 1, WORLD, NULL, NULL) == 0);
  starpu_data_unregister(out);
  starpu_data_unregister(in);
  for (unsigned index = 0; index != 5; ++index)
    CHECK(longer.cells[(size_t)index * stride] ==
          (index < 3 ? cell_of(previous_rank, index) : cell_of(rank, index * stride)));
  free(mine.cells);
  free(longer.cells);
}

#if SINCE_1_4
static int build_datatype_on_node(starpu_data_handle_t handle, unsigned node, MPI_Datatype* type) {
  CHECK(node == STARPU_MAIN_RAM);
  return comb_on(handle, node)->count < 100 ? -1 : build_comb_datatype(handle, type);
}
#endif

static void an_applications_layout_travels_packed_or_by_datatype(void) {
  if (!SINCE_1_4) comb_ops.interfaceid = starpu_data_interface_get_next_id();
  CHECK(pass_combs() == 4);
  CHECK(starpu_mpi_interface_datatype_register(comb_ops.interfaceid, build_comb_datatype,
                                               free_comb_datatype) == 0);
  CHECK(pass_combs() == 0 && calls_in(&datatypes_built) >= 8);
  pass_a_short_comb(1);
  pass_a_short_comb(2);
  CHECK(starpu_mpi_interface_datatype_unregister(comb_ops.interfaceid) == 0);
  CHECK(pass_combs() == 4 && calls_in(&datatypes_built) == 0);

  struct comb blank = {NULL, 1, 1};
  starpu_data_handle_t sample = NULL;
  starpu_data_register(&sample, -1, &blank, &comb_ops);
  CHECK(starpu_mpi_datatype_register(sample, build_comb_datatype, free_comb_datatype) == 0);
  CHECK(pass_combs() == 0);
  CHECK(starpu_mpi_datatype_unregister(sample) == 0);
#if SINCE_1_4
  comb_ops.peek_data = peek_comb;
  CHECK(starpu_mpi_datatype_node_register(sample, build_datatype_on_node, free_comb_datatype) == 0);
  CHECK(pass_combs() == 2);
  CHECK(starpu_mpi_datatype_unregister(sample) == 0);
  CHECK(starpu_mpi_interface_datatype_node_register(comb_ops.interfaceid, build_datatype_on_node,
                                                    free_comb_datatype) == 0);
  CHECK(pass_combs() == 2);
#endif
  starpu_data_unregister(sample);
}

#if SINCE_1_4
/* Rank 0 pushes a comb to every rank. In the first round it learns that they relay, from their answers. */
static void an_applications_layout_goes_down_a_tree(int has_datatype) {
  enum { count = 30000 };
  int level = 0;
  MPI_Query_thread(&level);
  if (level != MPI_THREAD_MULTIPLE || ranks < 5) return;
  starpu_mpi_comm_stats_disable();
  CHECK(starpu_mpi_interface_datatype_unregister(comb_ops.interfaceid) == 0);
  if (has_datatype)
    starpu_mpi_interface_datatype_register(comb_ops.interfaceid, build_comb_datatype, free_comb_datatype);
  for (int round = 0; round != 2; ++round) {
    struct comb mine = {numbered_cells(count * 2), count, 2};
    starpu_data_handle_t comb = NULL, answer = word_at(NULL);
    starpu_data_register(&comb, rank == 0 ? STARPU_MAIN_RAM : -1, &mine, &comb_ops);
    starpu_mpi_data_register(comb, 1, 0);
    packs = 0;
    if (rank == 0) CHECK(starpu_data_acquire(comb, STARPU_RW) == 0);
    starpu_mpi_get_data_on_all_nodes_detached(WORLD, comb);
    if (rank == 0) starpu_data_release(comb);
    CHECK(starpu_data_acquire(comb, STARPU_R) == 0);
    for (unsigned index = 0; index != count; ++index)
      CHECK(comb_on(comb, STARPU_MAIN_RAM)->cells[(size_t)index * 2] == cell_of(0, index * 2));
    starpu_data_release(comb);
    if (rank != 0) CHECK(starpu_task_insert(&sign, STARPU_W, answer, 0) == 0);
    if (rank != 0) CHECK(starpu_mpi_send(answer, 0, 2, WORLD) == 0);
    for (int other = 1; rank == 0 && other != ranks; ++other)
      CHECK(starpu_mpi_recv(answer, other, 2, WORLD, MPI_STATUS_IGNORE) == 0);
    starpu_data_unregister(comb);
    starpu_data_unregister(answer);
    free(mine.cells);
  }
  CHECK(calls_in(&packs) == (rank == 0 && !has_datatype));
  starpu_mpi_comm_stats_enable();
}
#endif

static void halve_vector(void* buffers[], void* unused) {
  (void)unused;
  ((struct starpu_vector_interface*)buffers[0])->nx /= 2;
}

static void halve_columns(void* buffers[], void* unused) {
  (void)unused;
  ((struct starpu_matrix_interface*)buffers[0])->nx /= 2;
}

static void a_shortened_vector_travels_with_its_new_length(unsigned length) {
  static struct starpu_codelet halve = {.cpu_funcs = {halve_vector}, .nbuffers = 1, .modes = {STARPU_RW}};
  int *mine = numbered_cells(length), *got = numbered_cells(length);
  starpu_data_handle_t out = NULL, in = NULL;
  starpu_vector_data_register(&out, STARPU_MAIN_RAM, (uintptr_t)mine, length, sizeof(int));
  starpu_vector_data_register(&in, STARPU_MAIN_RAM, (uintptr_t)got, length, sizeof(int));
  take_bytes_sent(next_rank);
  CHECK(starpu_task_insert(&halve, STARPU_RW, out, 0) == 0);
  CHECK(starpu_mpi_irecv_detached(in, previous_rank, 1, WORLD, NULL, NULL) == 0);
  starpu_mpi_req sending = NULL;
  MPI_Status status;
  CHECK(starpu_mpi_isend(out, &sending, next_rank, 1, WORLD) == 0 && starpu_mpi_wait(&sending, &status) == 0);
  starpu_data_unregister(out);
  starpu_data_unregister(in);
  const size_t counted = take_bytes_sent(next_rank);
  int bytes = 0;
  if (SINCE_1_4) {
    CHECK(MPI_Get_count(&status, MPI_BYTE, &bytes) == MPI_SUCCESS);
    CHECK((size_t)bytes == length / 2 * sizeof(int) && counted == (size_t)bytes);
  }
  check_cells(got, length, length, length / 2, 1);
  free(mine);
  free(got);
}

static void a_shortened_vector_that_is_read_again_counts_once(void) {
  static struct starpu_codelet halve = {.cpu_funcs = {halve_vector}, .nbuffers = 1, .modes = {STARPU_RW}};
  int* cells = numbered_cells(10);
  starpu_data_handle_t vector = NULL;
  starpu_vector_data_register(&vector, STARPU_MAIN_RAM, (uintptr_t)cells, 10, sizeof(int));
  starpu_mpi_data_register(vector, 1, 0);
  take_bytes_sent(last_rank);
  INSERT(&halve, STARPU_RW, vector);
  for (int read = 0; read != 3; ++read) INSERT(&visit, STARPU_R, vector, STARPU_EXECUTE_ON_NODE, last_rank);
  CHECK(take_visits() == (rank == last_rank ? 3 : 0));
  CHECK(take_bytes_sent(last_rank) == (rank == 0 && ranks > 1 ? 5 * sizeof(int) : 0));
  starpu_data_unregister(vector);
  free(cells);
}

static void matrices_with_shortened_columns_travel(unsigned side) {
  static struct starpu_codelet halve = {.cpu_funcs = {halve_columns}, .nbuffers = 1, .modes = {STARPU_RW}};
  int *mine = numbered_cells((side + 3) * side), *got = numbered_cells(side * side);
  starpu_data_handle_t out = NULL, in = NULL;
  starpu_matrix_data_register(&out, STARPU_MAIN_RAM, (uintptr_t)mine, side + 3, side, side, sizeof(int));
  starpu_matrix_data_register(&in, STARPU_MAIN_RAM, (uintptr_t)got, side, side, side, sizeof(int));
  CHECK(starpu_task_insert(&halve, STARPU_RW, out, 0) == 0);
  CHECK(starpu_task_insert(&halve, STARPU_RW, in, 0) == 0);
  pass_on(out, in);
  starpu_data_unregister(in);
  check_cells(got, side, side + 3, side / 2, side);
  free(mine);
  free(got);
}

void test_layouts(void) {
  vectors_are_allocated_by_their_receive(3);
  vectors_are_allocated_by_their_receive(1200000);
  a_received_value_is_at_hand_without_an_acquire();
  only_the_contents_of_a_matrix_travel(4);
  only_the_contents_of_a_matrix_travel(300);
  a_shortened_vector_travels_with_its_new_length(10);
  a_shortened_vector_travels_with_its_new_length(400000);
  if (SINCE_1_4) a_shortened_vector_that_is_read_again_counts_once();
  matrices_with_shortened_columns_travel(4);
  matrices_with_shortened_columns_travel(300);
  for (int dimensions = 3; dimensions <= (SINCE_1_4 ? 5 : 3); ++dimensions)
    blocks_and_their_kin_travel(dimensions);
  sparse_and_empty_handles_travel();
  the_children_of_a_partition_travel();
  an_applications_layout_travels_packed_or_by_datatype();
#if SINCE_1_4
  an_applications_layout_goes_down_a_tree(1);
  an_applications_layout_goes_down_a_tree(0);
#endif
}
