/* Partitions: children that share their parent's memory. */
#include <starpu.h>

#ifndef SIDUS_STARPU_DATA_FILTERS_H
#define SIDUS_STARPU_DATA_FILTERS_H

SIDUS_BEGIN_C_API

struct starpu_data_filter {
  /* Describes child `id` of `count`. It is called for each node, where the parent's pointers may be null. */
  void (*filter_func)(void* parent, void* child, struct starpu_data_filter* filter, unsigned id,
                      unsigned count);
  unsigned nchildren;
  unsigned (*get_nchildren)(struct starpu_data_filter* filter, starpu_data_handle_t parent);
  struct starpu_data_interface_ops* (*get_child_ops)(struct starpu_data_filter* filter, unsigned id);
  unsigned filter_arg;
  void* filter_arg_ptr;
};

/* The parent is unusable until it is unpartitioned, which waits for the children and destroys them. */
void starpu_data_partition(starpu_data_handle_t parent, struct starpu_data_filter* filter);
void starpu_data_unpartition(starpu_data_handle_t parent, unsigned gather_node);
void starpu_data_map_filters(starpu_data_handle_t root, unsigned count, ...);
void starpu_data_vmap_filters(starpu_data_handle_t root, unsigned count, va_list filters);
void starpu_data_map_filters_parray(starpu_data_handle_t root, int count,
                                    struct starpu_data_filter** filters);
void starpu_data_map_filters_array(starpu_data_handle_t root, int count, struct starpu_data_filter* filters);
int starpu_data_get_nb_children(starpu_data_handle_t parent);
starpu_data_handle_t starpu_data_get_child(starpu_data_handle_t parent, unsigned id);
starpu_data_handle_t starpu_data_get_sub_data(starpu_data_handle_t root, unsigned depth, ...);
starpu_data_handle_t starpu_data_vget_sub_data(starpu_data_handle_t root, unsigned depth, va_list ids);

/* Several plans may coexist. Using a child or the parent switches between them, in submission order. */
void starpu_data_partition_plan(starpu_data_handle_t parent, struct starpu_data_filter* filter,
                                starpu_data_handle_t* children);
void starpu_data_partition_submit(starpu_data_handle_t parent, unsigned count,
                                  starpu_data_handle_t* children);
void starpu_data_partition_submit_sequential_consistency(starpu_data_handle_t parent, unsigned count,
                                                         starpu_data_handle_t* children,
                                                         int sequential_consistency);
void starpu_data_partition_readonly_submit(starpu_data_handle_t parent, unsigned count,
                                           starpu_data_handle_t* children);
void starpu_data_partition_readonly_submit_sequential_consistency(starpu_data_handle_t parent, unsigned count,
                                                                  starpu_data_handle_t* children,
                                                                  int sequential_consistency);
void starpu_data_partition_readwrite_upgrade_submit(starpu_data_handle_t parent, unsigned count,
                                                    starpu_data_handle_t* children);
void starpu_data_partition_readonly_downgrade_submit(starpu_data_handle_t parent, unsigned count,
                                                     starpu_data_handle_t* children);
void starpu_data_unpartition_submit(starpu_data_handle_t parent, unsigned count,
                                    starpu_data_handle_t* children, int gather_node);
void starpu_data_unpartition_submit_sequential_consistency(starpu_data_handle_t parent, unsigned count,
                                                           starpu_data_handle_t* children, int gather_node,
                                                           int sequential_consistency);
void starpu_data_unpartition_submit_sequential_consistency_cb(starpu_data_handle_t parent, unsigned count,
                                                              starpu_data_handle_t* children, int gather_node,
                                                              int sequential_consistency,
                                                              void (*callback)(void*), void* argument);
void starpu_data_unpartition_readonly_submit(starpu_data_handle_t parent, unsigned count,
                                             starpu_data_handle_t* children, int gather_node);
void starpu_data_partition_clean(starpu_data_handle_t parent, unsigned count, starpu_data_handle_t* children);
void starpu_data_partition_clean_node(starpu_data_handle_t parent, unsigned count,
                                      starpu_data_handle_t* children, int gather_node);

/* Part `id` of `n` items cut in `count`: the first n mod count get one more. The offset is in bytes. */
void starpu_filter_nparts_compute_chunk_size_and_offset(unsigned n, unsigned count, size_t elemsize,
                                                        unsigned id, unsigned ld, unsigned* chunk_size,
                                                        size_t* offset);

/* The built-in filters.
 *   block                    cuts nx evenly; the vertical, depth and time forms cut ny, nz and nt
 *   shadow                   also gives each child (uintptr_t)filter_arg_ptr more elements on both sides
 *   list, list_long          take the lengths from filter_arg_ptr, an array of uint32_t or of long
 *   divide_in_2              gives the first child filter_arg elements, and the second the rest
 *   pick_<layout>            gives child i the slice at position (uintptr_t)filter_arg_ptr + i
 *   pick_variable            beyond one dimension, gives the element at filter_arg_ptr's uint32_t indices
 *   to_<layout>              cuts like block, and gives the children another layout
 *
 * The ndim filters take the dimension from filter_arg. Where the layout changes, set get_child_ops too. */
#define SIDUS_FILTER(name) \
  void name(void* parent, void* child, struct starpu_data_filter* filter, unsigned id, unsigned count)
#define SIDUS_CHILD_OPS(name) \
  struct starpu_data_interface_ops* name(struct starpu_data_filter* filter, unsigned id)

SIDUS_FILTER(starpu_vector_filter_block);
SIDUS_FILTER(starpu_vector_filter_block_shadow);
SIDUS_FILTER(starpu_vector_filter_list);
SIDUS_FILTER(starpu_vector_filter_list_long);
SIDUS_FILTER(starpu_vector_filter_divide_in_2);
SIDUS_FILTER(starpu_vector_filter_pick_variable);
SIDUS_CHILD_OPS(starpu_vector_filter_pick_variable_child_ops);

SIDUS_FILTER(starpu_matrix_filter_block);
SIDUS_FILTER(starpu_matrix_filter_block_shadow);
SIDUS_FILTER(starpu_matrix_filter_vertical_block);
SIDUS_FILTER(starpu_matrix_filter_vertical_block_shadow);
SIDUS_FILTER(starpu_matrix_filter_pick_vector_y);
SIDUS_FILTER(starpu_matrix_filter_pick_variable);
SIDUS_CHILD_OPS(starpu_matrix_filter_pick_vector_child_ops);
SIDUS_CHILD_OPS(starpu_matrix_filter_pick_variable_child_ops);

SIDUS_FILTER(starpu_block_filter_block);
SIDUS_FILTER(starpu_block_filter_block_shadow);
SIDUS_FILTER(starpu_block_filter_vertical_block);
SIDUS_FILTER(starpu_block_filter_vertical_block_shadow);
SIDUS_FILTER(starpu_block_filter_depth_block);
SIDUS_FILTER(starpu_block_filter_depth_block_shadow);
SIDUS_FILTER(starpu_block_filter_pick_matrix_z);
SIDUS_FILTER(starpu_block_filter_pick_matrix_y);
SIDUS_FILTER(starpu_block_filter_pick_variable);
SIDUS_CHILD_OPS(starpu_block_filter_pick_matrix_child_ops);
SIDUS_CHILD_OPS(starpu_block_filter_pick_variable_child_ops);

SIDUS_FILTER(starpu_tensor_filter_block);
SIDUS_FILTER(starpu_tensor_filter_block_shadow);
SIDUS_FILTER(starpu_tensor_filter_vertical_block);
SIDUS_FILTER(starpu_tensor_filter_vertical_block_shadow);
SIDUS_FILTER(starpu_tensor_filter_depth_block);
SIDUS_FILTER(starpu_tensor_filter_depth_block_shadow);
SIDUS_FILTER(starpu_tensor_filter_time_block);
SIDUS_FILTER(starpu_tensor_filter_time_block_shadow);
SIDUS_FILTER(starpu_tensor_filter_pick_block_t);
SIDUS_FILTER(starpu_tensor_filter_pick_block_z);
SIDUS_FILTER(starpu_tensor_filter_pick_block_y);
SIDUS_FILTER(starpu_tensor_filter_pick_variable);
SIDUS_CHILD_OPS(starpu_tensor_filter_pick_block_child_ops);
SIDUS_CHILD_OPS(starpu_tensor_filter_pick_variable_child_ops);

SIDUS_FILTER(starpu_ndim_filter_block);
SIDUS_FILTER(starpu_ndim_filter_block_shadow);
SIDUS_FILTER(starpu_ndim_filter_to_tensor);
SIDUS_FILTER(starpu_ndim_filter_to_block);
SIDUS_FILTER(starpu_ndim_filter_to_matrix);
SIDUS_FILTER(starpu_ndim_filter_to_vector);
SIDUS_FILTER(starpu_ndim_filter_to_variable);
SIDUS_FILTER(starpu_ndim_filter_pick_ndim);
SIDUS_FILTER(starpu_ndim_filter_5d_pick_tensor);
SIDUS_FILTER(starpu_ndim_filter_4d_pick_block);
SIDUS_FILTER(starpu_ndim_filter_3d_pick_matrix);
SIDUS_FILTER(starpu_ndim_filter_2d_pick_vector);
SIDUS_FILTER(starpu_ndim_filter_1d_pick_variable);
SIDUS_FILTER(starpu_ndim_filter_pick_variable);
SIDUS_CHILD_OPS(starpu_ndim_filter_to_tensor_child_ops);
SIDUS_CHILD_OPS(starpu_ndim_filter_to_block_child_ops);
SIDUS_CHILD_OPS(starpu_ndim_filter_to_matrix_child_ops);
SIDUS_CHILD_OPS(starpu_ndim_filter_to_vector_child_ops);
SIDUS_CHILD_OPS(starpu_ndim_filter_to_variable_child_ops);
SIDUS_CHILD_OPS(starpu_ndim_filter_pick_tensor_child_ops);
SIDUS_CHILD_OPS(starpu_ndim_filter_pick_block_child_ops);
SIDUS_CHILD_OPS(starpu_ndim_filter_pick_matrix_child_ops);
SIDUS_CHILD_OPS(starpu_ndim_filter_pick_vector_child_ops);
SIDUS_CHILD_OPS(starpu_ndim_filter_pick_variable_child_ops);

SIDUS_FILTER(starpu_csr_filter_vertical_block);
SIDUS_FILTER(starpu_bcsr_filter_vertical_block);
/* One matrix for each block. */
SIDUS_FILTER(starpu_bcsr_filter_canonical_block);
SIDUS_CHILD_OPS(starpu_bcsr_filter_canonical_block_child_ops);
unsigned starpu_bcsr_filter_canonical_block_get_nchildren(struct starpu_data_filter* filter,
                                                          starpu_data_handle_t parent);

#undef SIDUS_FILTER
#undef SIDUS_CHILD_OPS

SIDUS_END_C_API

#endif
