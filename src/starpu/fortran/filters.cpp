// The filters that partition a handle, for Fortran.

#include <span>

#include "starpu/fortran/parameters.hpp"

namespace sidus::detail::capi::fortran {
namespace {

using filter_function = decltype(starpu_data_filter::filter_func);

starpu_data_filter* filter_with(filter_function cut, const char* function = __builtin_FUNCTION()) {
  auto* const filter = allocate<starpu_data_filter>(1, function);
  filter->filter_func = cut;
  return filter;
}

}  // namespace

SIDUS_BEGIN_C_API

starpu_data_filter* fstarpu_data_filter_allocate() { return filter_with(nullptr); }
void fstarpu_data_filter_free(starpu_data_filter* filter) { delete[] filter; }

starpu_data_filter* fstarpu_df_alloc_vector_filter_block() { return filter_with(starpu_vector_filter_block); }
starpu_data_filter* fstarpu_df_alloc_vector_filter_block_shadow() {
  return filter_with(starpu_vector_filter_block_shadow);
}
starpu_data_filter* fstarpu_df_alloc_vector_filter_list() { return filter_with(starpu_vector_filter_list); }
starpu_data_filter* fstarpu_df_alloc_vector_filter_divide_in_2() {
  return filter_with(starpu_vector_filter_divide_in_2);
}
starpu_data_filter* fstarpu_df_alloc_matrix_filter_block() { return filter_with(starpu_matrix_filter_block); }
starpu_data_filter* fstarpu_df_alloc_matrix_filter_block_shadow() {
  return filter_with(starpu_matrix_filter_block_shadow);
}
starpu_data_filter* fstarpu_df_alloc_matrix_filter_vertical_block() {
  return filter_with(starpu_matrix_filter_vertical_block);
}
starpu_data_filter* fstarpu_df_alloc_matrix_filter_vertical_block_shadow() {
  return filter_with(starpu_matrix_filter_vertical_block_shadow);
}
starpu_data_filter* fstarpu_df_alloc_block_filter_block() { return filter_with(starpu_block_filter_block); }
starpu_data_filter* fstarpu_df_alloc_block_filter_block_shadow() {
  return filter_with(starpu_block_filter_block_shadow);
}
starpu_data_filter* fstarpu_df_alloc_block_filter_vertical_block() {
  return filter_with(starpu_block_filter_vertical_block);
}
starpu_data_filter* fstarpu_df_alloc_block_filter_vertical_block_shadow() {
  return filter_with(starpu_block_filter_vertical_block_shadow);
}
starpu_data_filter* fstarpu_df_alloc_csr_filter_vertical_block() {
  return filter_with(starpu_csr_filter_vertical_block);
}
starpu_data_filter* fstarpu_df_alloc_bcsr_filter_canonical_block() {
  starpu_data_filter* const filter = filter_with(starpu_bcsr_filter_canonical_block);
  filter->get_child_ops = starpu_bcsr_filter_canonical_block_child_ops;
  return filter;
}

void fstarpu_data_filter_set_filter_func(starpu_data_filter* filter, filter_function cut) {
  required(filter, "filter").filter_func = cut;
}
void fstarpu_data_filter_set_nchildren(starpu_data_filter* filter, int count) {
  required(filter, "filter").nchildren = count_of(count, "nchildren");
}
void fstarpu_data_filter_set_get_nchildren_func(starpu_data_filter* filter,
                                                decltype(starpu_data_filter::get_nchildren) count) {
  required(filter, "filter").get_nchildren = count;
}
void fstarpu_data_filter_set_get_child_ops_func(starpu_data_filter* filter,
                                                decltype(starpu_data_filter::get_child_ops) layout) {
  required(filter, "filter").get_child_ops = layout;
}
void fstarpu_data_filter_set_filter_arg(starpu_data_filter* filter, unsigned argument) {
  required(filter, "filter").filter_arg = argument;
}
void fstarpu_data_filter_set_filter_arg_ptr(starpu_data_filter* filter, void* argument) {
  required(filter, "filter").filter_arg_ptr = argument;
}

starpu_data_handle_t fstarpu_data_get_sub_data(starpu_data_handle_t root, int depth,
                                               const unsigned* indices) {
  for (const unsigned index : std::span(indices, count_of(depth, "depth")))
    root = starpu_data_get_child(root, index);
  return root;
}

SIDUS_END_C_API

}  // namespace sidus::detail::capi::fortran
