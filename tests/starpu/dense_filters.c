/* Every filter of the dense layouts. The parent is padded_box, with the extents 7, 5, 6, 5 and 2. */
#include "arrays.h"

enum effect { CUTS, OVERLAPS, PICKS, PICKS_ELEMENT };

struct filter_case {
  const char* name;
  int layout;
  enum effect effect;
  int dimension;
  /* Of each child. For an element, `first` holds its coordinates. */
  uint32_t first[RANKS], length[RANKS];
  struct starpu_data_filter filter;
};

static uint32_t lengths[] = {1, 4, 2};
static long long_lengths[] = {3, 1, 3};
#if HAS_1_4
static uint32_t coordinates[] = {6, 1, 3, 2, 1};
#endif

#define LIST(...) \
  { __VA_ARGS__ }
#define CASE(function, layout, effect, dimension, firsts, lengths, ...) \
  {                                                                     \
    #function, layout, effect, dimension, LIST firsts, LIST lengths, {  \
      .filter_func = starpu_##function, __VA_ARGS__                     \
    }                                                                   \
  }
#define NUMBER(value) ((void*)(value)) /* NOLINT */
#define CUT_7(function, layout) CASE(function, layout, CUTS, 0, (0, 3, 5), (3, 2, 2), .nchildren = 3)
#define CUT_5(function, layout, d) \
  CASE(function, layout, CUTS, d, (0, 3), (3, 2), .nchildren = 2, .filter_arg = (d))
#define CUT_6(function, layout) \
  CASE(function, layout, CUTS, 2, (0, 2, 4, 5), (2, 2, 1, 1), .nchildren = 4, .filter_arg = 2)
#define SHADOW(function, layout, d, firsts, lengths)                                      \
  CASE(function, layout, OVERLAPS, d, firsts, lengths, .nchildren = 2, .filter_arg = (d), \
       .filter_arg_ptr = NUMBER(1))
#define SHADOW_7(function, layout) SHADOW(function, layout, 0, (0, 3), (5, 4))
#define SHADOW_5(function, layout, d) SHADOW(function, layout, d, (0, 2), (4, 3))
#define SHADOW_6(function, layout) SHADOW(function, layout, 2, (0, 2), (4, 4))
#define PICK(function, layout, d, ops)                                                \
  CASE(function, layout, PICKS, d, (2, 3), (1, 1), .nchildren = 2, .filter_arg = (d), \
       .filter_arg_ptr = NUMBER(2), .get_child_ops = starpu_##ops##_child_ops)
#define ELEMENT(function, layout)                                                \
  CASE(function, layout, PICKS_ELEMENT, 0, (6, 1, 3, 2, 1), (1), .nchildren = 1, \
       .filter_arg_ptr = coordinates, .get_child_ops = starpu_##function##_child_ops)
#define CONVERT(function, layout)                                 \
  CASE(function, layout, CUTS, 0, (0, 4), (4, 3), .nchildren = 2, \
       .get_child_ops = starpu_##function##_child_ops)

static struct filter_case cases[] = {
    CUT_7(vector_filter_block, VECTOR),
    SHADOW_7(vector_filter_block_shadow, VECTOR),
    CASE(vector_filter_list, VECTOR, CUTS, 0, (0, 1, 5), (1, 4, 2), .nchildren = 3,
         .filter_arg_ptr = lengths),
    CASE(vector_filter_list_long, VECTOR, CUTS, 0, (0, 3, 4), (3, 1, 3), .nchildren = 3,
         .filter_arg_ptr = long_lengths),
    CASE(vector_filter_divide_in_2, VECTOR, CUTS, 0, (0, 2), (2, 5), .nchildren = 2, .filter_arg = 2),
    CUT_7(matrix_filter_block, MATRIX),
    CUT_5(matrix_filter_vertical_block, MATRIX, 1),
    SHADOW_7(matrix_filter_block_shadow, MATRIX),
    SHADOW_5(matrix_filter_vertical_block_shadow, MATRIX, 1),
    CUT_7(block_filter_block, BLOCK),
    CUT_5(block_filter_vertical_block, BLOCK, 1),
    CUT_6(block_filter_depth_block, BLOCK),
    SHADOW_7(block_filter_block_shadow, BLOCK),
    SHADOW_5(block_filter_vertical_block_shadow, BLOCK, 1),
    SHADOW_6(block_filter_depth_block_shadow, BLOCK),
#if HAS_1_4
    PICK(vector_filter_pick_variable, VECTOR, 0, vector_filter_pick_variable),
    PICK(matrix_filter_pick_vector_y, MATRIX, 1, matrix_filter_pick_vector),
    ELEMENT(matrix_filter_pick_variable, MATRIX),
    PICK(block_filter_pick_matrix_y, BLOCK, 1, block_filter_pick_matrix),
    PICK(block_filter_pick_matrix_z, BLOCK, 2, block_filter_pick_matrix),
    ELEMENT(block_filter_pick_variable, BLOCK),
    CUT_7(tensor_filter_block, TENSOR),
    CUT_5(tensor_filter_vertical_block, TENSOR, 1),
    CUT_6(tensor_filter_depth_block, TENSOR),
    CUT_5(tensor_filter_time_block, TENSOR, 3),
    SHADOW_7(tensor_filter_block_shadow, TENSOR),
    SHADOW_5(tensor_filter_vertical_block_shadow, TENSOR, 1),
    SHADOW_6(tensor_filter_depth_block_shadow, TENSOR),
    SHADOW_5(tensor_filter_time_block_shadow, TENSOR, 3),
    PICK(tensor_filter_pick_block_y, TENSOR, 1, tensor_filter_pick_block),
    PICK(tensor_filter_pick_block_z, TENSOR, 2, tensor_filter_pick_block),
    PICK(tensor_filter_pick_block_t, TENSOR, 3, tensor_filter_pick_block),
    ELEMENT(tensor_filter_pick_variable, TENSOR),
    CUT_7(ndim_filter_block, NDIM + 5),
    CUT_5(ndim_filter_block, NDIM + 5, 3),
    SHADOW_6(ndim_filter_block_shadow, NDIM + 5),
    CASE(ndim_filter_to_variable, NDIM, CUTS, 0, (0), (1), .nchildren = 1,
         .get_child_ops = starpu_ndim_filter_to_variable_child_ops),
    CONVERT(ndim_filter_to_vector, NDIM + 1),
    CONVERT(ndim_filter_to_matrix, NDIM + 2),
    CONVERT(ndim_filter_to_block, NDIM + 3),
    CONVERT(ndim_filter_to_tensor, NDIM + 4),
    CASE(ndim_filter_pick_ndim, NDIM + 5, PICKS, 2, (0, 1, 2), (1, 1, 1), .nchildren = 3, .filter_arg = 2),
    CASE(ndim_filter_pick_ndim, NDIM + 3, PICKS, 0, (0, 1, 2), (1, 1, 1), .nchildren = 3),
    PICK(ndim_filter_1d_pick_variable, NDIM + 1, 0, ndim_filter_pick_variable),
    PICK(ndim_filter_2d_pick_vector, NDIM + 2, 1, ndim_filter_pick_vector),
    PICK(ndim_filter_3d_pick_matrix, NDIM + 3, 1, ndim_filter_pick_matrix),
    PICK(ndim_filter_4d_pick_block, NDIM + 4, 2, ndim_filter_pick_block),
    PICK(ndim_filter_5d_pick_tensor, NDIM + 5, 3, ndim_filter_pick_tensor),
    ELEMENT(ndim_filter_pick_variable, NDIM + 5),
#endif
};

static void check_child(const struct filter_case* tested, unsigned id, starpu_data_handle_t child) {
  struct box box = padded_box(tested->layout);
  size_t first = 0;
  if (tested->effect == PICKS_ELEMENT) {
    for (int d = 0; d < rank_of(tested->layout); d++) {
      first += (size_t)tested->first[d] * box.ld[d];
      box.n[d] = 1;
    }
  } else {
    first = (size_t)tested->first[id] * box.ld[tested->dimension];
    box.n[tested->dimension] = tested->length[id];
  }
  check_visit(child, first, &box, tested->effect == OVERLAPS ? 0 : 10 + (int)id);
}

/* The parent is written before and after, so its value must reach the children and come back. */
static void children_cover_their_part(struct filter_case* tested, int copied_operations, int planned) {
  fprintf(stderr, "%s, copied operations %d, planned %d\n", tested->name, copied_operations, planned);
  const struct box box = padded_box(tested->layout);
  const unsigned count = tested->filter.nchildren;
  reset_cells();
  starpu_data_handle_t parent = register_box(tested->layout, STARPU_MAIN_RAM, box), children[RANKS];
  if (copied_operations) parent = with_copied_operations(parent);
  check_visit(parent, 0, &box, 1);
  if (planned) {
    starpu_data_partition_plan(parent, &tested->filter, children);
  } else {
    starpu_data_partition(parent, &tested->filter);
    for (unsigned id = 0; id < count; id++) children[id] = starpu_data_get_child(parent, id);
  }
  for (unsigned id = 0; id < count; id++) check_child(tested, id, children[id]);
  if (!planned) starpu_data_unpartition(parent, STARPU_MAIN_RAM);
  check_visit(parent, 0, &box, 2);
  if (planned) starpu_data_partition_clean(parent, count, children);
  starpu_data_unregister(parent);
  check_cells();
}

static void filters_nest(void) {
  struct starpu_data_filter columns = {.filter_func = starpu_matrix_filter_vertical_block, .nchildren = 2};
  struct starpu_data_filter rows = {.filter_func = starpu_matrix_filter_block, .nchildren = 3};
  const struct box tile = {{2, 2, 1, 1, 1}, {1, 9}};
  reset_cells();
  starpu_data_handle_t matrix = register_box(MATRIX, STARPU_MAIN_RAM, padded_box(MATRIX));
  starpu_data_map_filters(matrix, 2, &columns, &rows);
  check_visit(starpu_data_get_sub_data(matrix, 2, 1, 2), 3 * 9 + 5, &tile, 4);
  starpu_data_unpartition(matrix, STARPU_MAIN_RAM);
  starpu_data_unregister(matrix);
  check_cells();
}

static void a_slice_knows_its_place_in_the_vector(void) {
  struct starpu_data_filter halves = {.filter_func = starpu_vector_filter_block, .nchildren = 2};
  starpu_data_handle_t vector = register_box(VECTOR, STARPU_MAIN_RAM, padded_box(VECTOR));
  starpu_data_map_filters(vector, 2, &halves, &halves);
  void* slice = starpu_data_get_interface_on_node(starpu_data_get_sub_data(vector, 2, 1, 1), STARPU_MAIN_RAM);
  CHECK(STARPU_VECTOR_GET_NX(slice) == 1 && STARPU_VECTOR_GET_PTR(slice) == (uintptr_t)&cells[6]);
  CHECK(!HAS_1_4 || STARPU_VECTOR_GET_SLICE_BASE(slice) == 6);
  starpu_data_unpartition(vector, STARPU_MAIN_RAM);
  starpu_data_unregister(vector);
}

static void the_first_parts_are_the_longer(void) {
  unsigned length;
  size_t offset;
  starpu_filter_nparts_compute_chunk_size_and_offset(11, 4, 8, 2, 10, &length, &offset);
  CHECK(length == 3 && offset == 480);
  starpu_filter_nparts_compute_chunk_size_and_offset(11, 4, 8, 3, 10, &length, &offset);
  CHECK(length == 2 && offset == 720);
}

int main(int argc, char** argv) {
  start_arrays(argc, argv);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    for (int variant = 0; variant < 4; variant++)
      children_cover_their_part(&cases[i], variant & 1, variant >> 1);
  }
  filters_nest();
  a_slice_knows_its_place_in_the_vector();
  the_first_parts_are_the_longer();
  stop_arrays();
  return 0;
}
