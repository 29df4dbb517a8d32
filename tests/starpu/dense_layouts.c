/* Variables, vectors, matrices, blocks, tensors and ndim arrays. */
#include "arrays.h"

static starpu_data_handle_t padded(int layout, int copied_operations) {
  reset_cells();
  starpu_data_handle_t handle = register_box(layout, STARPU_MAIN_RAM, padded_box(layout));
  return copied_operations ? with_copied_operations(handle) : handle;
}

static void kernels_see_the_elements_and_leave_the_padding(int layout, int copied_operations) {
  const struct box box = padded_box(layout);
  starpu_data_handle_t handle = padded(layout, copied_operations);
  CHECK(starpu_data_get_size(handle) == box_size(&box) * sizeof(int));
  check_visit(handle, 0, &box, 100);
  CHECK(starpu_data_acquire(handle, STARPU_RW) == 0);
  check_cells();
  CHECK(starpu_data_get_local_ptr(handle) == cells);
  cells[0] = expected_cells[0] = -5;
  starpu_data_release(handle);
  check_visit(handle, 0, &box, 3);
  starpu_data_unregister(handle);
  check_cells();
}

static void a_copy_without_a_home_has_the_same_elements(int layout, int copied_operations) {
  const struct box box = padded_box(layout);
  starpu_data_handle_t handle = padded(layout, copied_operations), copy;
  starpu_data_register_same(&copy, handle);
  CHECK(starpu_data_cpy(copy, handle, 0, NULL, NULL) == 0);
  check_visit(copy, 0, &box, 7);
  CHECK(cells[0] == 0);
  CHECK(starpu_data_cpy(handle, copy, 0, NULL, NULL) == 0);
  starpu_data_unregister(copy);
  starpu_data_unregister(handle);
  check_cells();
}

static void packing_carries_the_elements_between_strides(int layout, int copied_operations) {
  const struct box box = padded_box(layout);
  starpu_data_handle_t handle = padded(layout, copied_operations), copy = register_box(layout, -1, box);
  void* packed = NULL;
  starpu_ssize_t bytes = 0, announced = 0;
  CHECK(starpu_data_acquire(handle, STARPU_R) == 0);
  CHECK(starpu_data_pack(handle, NULL, &announced) == 0);
  CHECK(starpu_data_pack(handle, &packed, &bytes) == 0);
  starpu_data_release(handle);
  CHECK(bytes == announced && (size_t)bytes >= box_size(&box) * sizeof(int));

  CHECK(starpu_data_acquire(copy, STARPU_W) == 0);
#if HAS_1_4
  CHECK(starpu_data_acquire(handle, STARPU_W) == 0);
  for (uint32_t i = 0; i < box_size(&box); i++) cells[box_position(&box, i)] = -1;
  CHECK(starpu_data_peek(handle, packed, bytes) == 0);
  starpu_data_release(handle);
#endif
  CHECK(starpu_data_unpack(copy, packed, bytes) == 0);
  starpu_data_release(copy);
  check_visit(copy, 0, &box, 0);
  starpu_data_unregister(copy);
  starpu_data_unregister(handle);
  check_cells();
}

static void operations_tell_shapes_apart(int layout) {
  struct box box = padded_box(layout);
  starpu_data_handle_t handles[3] = {register_box(layout, STARPU_MAIN_RAM, box),
                                     register_box(layout, -1, box)};
  box.n[rank_of(layout) - 1]--;
  handles[2] = register_box(layout, -1, box);
  const struct starpu_data_interface_ops* ops = starpu_data_get_interface_ops(handles[0]);
  void* descriptors[3];
  for (int i = 0; i < 3; i++) descriptors[i] = starpu_data_get_interface_on_node(handles[i], STARPU_MAIN_RAM);
  CHECK(ops->compare(descriptors[0], descriptors[1]) == 1 &&
        ops->compare(descriptors[0], descriptors[2]) == 0);
  CHECK(ops->footprint(handles[0]) == ops->footprint(handles[1]));
  CHECK(ops->footprint(handles[0]) != ops->footprint(handles[2]));
  char text[32];
  ops->describe(descriptors[0], text, sizeof text);
  CHECK(layout != MATRIX || strcmp(text, "M7x5x4") == 0);
  for (int i = 0; i < 3; i++) starpu_data_unregister(handles[i]);
}

static void accessors_give_what_was_registered(void) {
  const uintptr_t ptr = (uintptr_t)cells;
  starpu_data_handle_t h = padded(VARIABLE, 0);
  CHECK(starpu_variable_get_elemsize(h) == 4 && starpu_variable_get_local_ptr(h) == ptr);
  starpu_data_unregister(h);
  h = padded(VECTOR, 0);
  CHECK(starpu_vector_get_nx(h) == 7 && starpu_vector_get_elemsize(h) == 4);
  CHECK(starpu_vector_get_allocsize(h) == 28 && starpu_vector_get_local_ptr(h) == ptr);
  starpu_data_unregister(h);
  h = padded(MATRIX, 0);
  CHECK(starpu_matrix_get_nx(h) == 7 && starpu_matrix_get_ny(h) == 5 && starpu_matrix_get_local_ld(h) == 9);
  CHECK(starpu_matrix_get_elemsize(h) == 4 && starpu_matrix_get_local_ptr(h) == ptr);
  starpu_data_unregister(h);
  h = padded(BLOCK, 0);
  CHECK(starpu_block_get_nx(h) == 7 && starpu_block_get_ny(h) == 5 && starpu_block_get_nz(h) == 6);
  CHECK(starpu_block_get_local_ldy(h) == 9 && starpu_block_get_local_ldz(h) == 50 &&
        starpu_block_get_local_ptr(h) == ptr);
  starpu_data_unregister(h);
#if HAS_1_4
  h = padded(TENSOR, 0);
  CHECK(starpu_tensor_get_nz(h) == 6 && starpu_tensor_get_nt(h) == 5 &&
        starpu_tensor_get_local_ldt(h) == 310);
  starpu_data_unregister(h);
  h = padded(NDIM + 5, 0);
  CHECK(starpu_ndim_get_ndim(h) == 5 && starpu_ndim_get_nn(h)[2] == 6 && starpu_ndim_get_ni(h, 4) == 2);
  CHECK(starpu_ndim_get_local_ldn(h)[1] == 9 && starpu_ndim_get_local_ldi(h, 4) == 1600 &&
        starpu_ndim_get_local_ptr(h) == ptr);
  starpu_data_unregister(h);
#endif
}

static void room_beyond_the_elements_is_allocated(void) {
  const struct box box = padded_box(VECTOR);
  starpu_data_handle_t handle;
  reset_cells();
  starpu_vector_data_register_allocsize(&handle, STARPU_MAIN_RAM, (uintptr_t)cells, 7, sizeof(int), 400);
  CHECK(starpu_data_get_size(handle) == 28 && starpu_data_get_alloc_size(handle) == 400);
  check_visit(handle, 0, &box, 2);
  starpu_data_unregister(handle);
  check_cells();

  starpu_matrix_data_register_allocsize(&handle, -1, 0, 2, 2, 3, sizeof(int), 4000);
  CHECK(starpu_data_acquire(handle, STARPU_W) == 0);
  CHECK(starpu_matrix_get_allocsize(handle) == 4000);
  int* room = starpu_data_get_local_ptr(handle);
  for (int i = 0; i < 1000; i++) room[i] = i;
  starpu_data_release(handle);
  starpu_data_unregister(handle);
}

#if HAS_1_4
static void shorten(void* buffers[], void* argument) {
  (void)argument;
  STARPU_VECTOR_SET_NX(buffers[0], 3);
}

static void a_new_length_follows_the_value(void) {
  static struct starpu_codelet codelet = {
      .cpu_funcs = {shorten}, .opencl_funcs = {shorten}, .nbuffers = 1, .modes = {STARPU_RW}};
  const struct box box = {{3, 1, 1, 1, 1}, {1}};
  starpu_data_handle_t handle;
  reset_cells();
  starpu_vector_data_register_allocsize(&handle, STARPU_MAIN_RAM, (uintptr_t)cells, 7, sizeof(int), 400);
  CHECK(starpu_task_insert(&codelet, STARPU_RW, handle, STARPU_EXECUTE_WHERE, tested_workers, 0) == 0);
  check_visit(handle, 0, &box, 2);
  CHECK(starpu_data_acquire(handle, STARPU_R) == 0);
  CHECK(starpu_vector_get_nx(handle) == 3);
  starpu_data_release(handle);
  starpu_data_unregister(handle);
  check_cells();
}

static void an_ndim_array_may_be_transposed(void) {
  const struct box box = {{4, 3, 1, 1, 1}, {5, 1}};
  reset_cells();
  starpu_data_handle_t handle = register_box(NDIM + 2, STARPU_MAIN_RAM, box);
  check_visit(handle, 0, &box, 9);
  starpu_data_unregister(handle);
  check_cells();
}
#endif

int main(int argc, char** argv) {
  start_arrays(argc, argv);
  for (int layout = VARIABLE; layout <= (HAS_1_4 ? NDIM + RANKS : BLOCK); layout++) {
    for (int copied_operations = 0; copied_operations < 2; copied_operations++) {
      fprintf(stderr, "layout %d, copied operations %d\n", layout, copied_operations);
      kernels_see_the_elements_and_leave_the_padding(layout, copied_operations);
      a_copy_without_a_home_has_the_same_elements(layout, copied_operations);
      packing_carries_the_elements_between_strides(layout, copied_operations);
    }
    if (rank_of(layout) > 0) operations_tell_shapes_apart(layout);
  }
  accessors_give_what_was_registered();
  room_beyond_the_elements_is_allocated();
#if HAS_1_4
  a_new_length_follows_the_value();
  an_ndim_array_may_be_transposed();
#endif
  stop_arrays();
  return 0;
}
