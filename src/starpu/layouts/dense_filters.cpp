// The filters of the dense layouts. Each reads its parent into the common form, narrows it, and describes the
// result in the child's layout.

#include <fmt/core.h>
#include <starpu.h>

#include "base/diagnostics.hpp"
#include "starpu/layouts/dense_form.hpp"

namespace sidus::detail::capi {
namespace {

/// One call of a filter.
class dense_cut {
 public:
  dense_cut(const char* name, starpu_data_interface_id layout, const void* parent,
            const starpu_data_filter* filter, unsigned id, unsigned count)
      : name_(name), filter_(filter), id_(id), count_(count), form_(read_dense(layout, parent)) {}

  dense_cut& block(std::size_t dimension) { return block_with_margin(dimension, 0); }
  dense_cut& shadow(std::size_t dimension) { return block_with_margin(dimension, number()); }

  template <class Length>
  dense_cut& list() {
    const auto* lengths = static_cast<const Length*>(array());
    std::size_t first = 0;
    for (unsigned i = 0; i < id_; ++i) first += static_cast<std::size_t>(lengths[i]);
    return narrow(0, first, static_cast<std::size_t>(lengths[id_]));
  }

  dense_cut& divide_in_2() {
    const std::size_t length = filter_->filter_arg;
    if (id_ > 1) refuse(fmt::format("it makes 2 children, not {}", count_));
    if (length > extent(0)) refuse(fmt::format("cannot take {} elements from {}", length, extent(0)));
    return id_ == 0 ? narrow(0, 0, length) : narrow(0, length, extent(0) - length);
  }

  dense_cut& pick(std::size_t dimension) {
    if (form_.rank == 0) refuse("the parent has no dimension to pick from");
    narrow(dimension, number() + id_, 1);
    --form_.rank;
    for (std::size_t i = dimension; i < form_.rank; ++i) {
      form_.extents[i] = form_.extents[i + 1];
      form_.strides[i] = form_.strides[i + 1];
    }
    return *this;
  }

  dense_cut& pick_element() {
    for (std::size_t i = 0; i < form_.rank; ++i) narrow(i, static_cast<const std::uint32_t*>(array())[i], 1);
    form_.rank = 0;
    return *this;
  }

  void into(starpu_data_interface_id layout, void* child) {
    if (layout != STARPU_NDIM_INTERFACE_ID) {
      const std::size_t rank = layout == STARPU_VARIABLE_INTERFACE_ID ? 0
                               : layout == STARPU_VECTOR_INTERFACE_ID ? 1
                               : layout == STARPU_MATRIX_INTERFACE_ID ? 2
                               : layout == STARPU_BLOCK_INTERFACE_ID  ? 3
                                                                      : 4;
      if (form_.rank != rank)
        refuse(fmt::format("the child would have {} dimensions, but its layout has {}", form_.rank, rank));
      if (rank > 0 && form_.extents[0] > 1 && form_.strides[0] != 1) {
        refuse("the child's first dimension would not be contiguous; make it an ndim array instead");
      }
    }
    form_.reserved_bytes = 0;
    describe_dense(layout, form_.ptr != 0 ? form_ : form_.packed_in(0), child);
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const { fatal(fmt::format("{}: {}", name_, reason)); }

  [[nodiscard]] std::size_t number() const {
    return reinterpret_cast<std::uintptr_t>(filter_->filter_arg_ptr);
  }
  [[nodiscard]] const void* array() const {
    if (filter_->filter_arg_ptr == nullptr) refuse("filter_arg_ptr must point to an array");
    return filter_->filter_arg_ptr;
  }
  [[nodiscard]] std::size_t extent(std::size_t dimension) const {
    if (dimension >= form_.rank)
      refuse(fmt::format("there is no dimension {} in an array of {}", dimension, form_.rank));
    return form_.extents[dimension];
  }

  dense_cut& block_with_margin(std::size_t dimension, std::size_t margin) {
    if (form_.rank == 0 && count_ == 1) return *this;
    const std::size_t whole = extent(dimension);
    if (margin > whole / 2) refuse(fmt::format("two shadows of {} do not fit in {} elements", margin, whole));
    const auto inner = static_cast<unsigned>(whole - 2 * margin);
    if (count_ > inner) refuse(fmt::format("cannot cut {} elements into {} parts", inner, count_));
    unsigned length = 0;
    std::size_t first = 0;
    starpu_filter_nparts_compute_chunk_size_and_offset(inner, count_, 1, id_, 1, &length, &first);
    return narrow(dimension, first, length + 2 * margin);
  }

  dense_cut& narrow(std::size_t dimension, std::size_t first, std::size_t length) {
    const std::size_t whole = extent(dimension);
    if (first > whole || length > whole - first) {
      refuse(fmt::format("child {} wants {} elements from position {}, but dimension {} has {}", id_, length,
                         first, dimension, whole));
    }
    form_.extents[dimension] = static_cast<std::uint32_t>(length);
    form_.slice_base += static_cast<std::uint32_t>(form_.rank == 1 ? first : 0);
    if (form_.ptr != 0) {
      const std::size_t bytes = first * form_.strides[dimension] * form_.element_bytes;
      form_.ptr += bytes;
      if (form_.dev_handle != 0) form_.offset += bytes;
    }
    return *this;
  }

  const char* name_;
  const starpu_data_filter* filter_;
  unsigned id_;
  unsigned count_;
  dense_form form_;
};

}  // namespace
}  // namespace sidus::detail::capi

void starpu_filter_nparts_compute_chunk_size_and_offset(unsigned n, unsigned count, size_t elemsize,
                                                        unsigned id, unsigned ld, unsigned* chunk_size,
                                                        size_t* offset) {
  if (count == 0) sidus::detail::fatal("cannot cut data into 0 parts");
  const unsigned longer = n % count;
  *chunk_size = n / count + (id < longer ? 1 : 0);
  if (offset != nullptr) *offset = (std::size_t{id} * (n / count) + std::min(id, longer)) * ld * elemsize;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and member calls.
#define SIDUS_DENSE_FILTER(name, from, step, to)                                                   \
  void name(void* parent, void* child, starpu_data_filter* filter, unsigned id, unsigned count) {  \
    sidus::detail::capi::dense_cut(#name, STARPU_##from##_INTERFACE_ID, parent, filter, id, count) \
        .step.into(STARPU_##to##_INTERFACE_ID, child);                                             \
  }
#define SIDUS_CHILD_LAYOUT(name, layout) \
  starpu_data_interface_ops* name(starpu_data_filter*, unsigned) { return &starpu_interface_##layout##_ops; }
// NOLINTEND(bugprone-macro-parentheses)

SIDUS_DENSE_FILTER(starpu_vector_filter_block, VECTOR, block(0), VECTOR)
SIDUS_DENSE_FILTER(starpu_vector_filter_block_shadow, VECTOR, shadow(0), VECTOR)
SIDUS_DENSE_FILTER(starpu_vector_filter_list, VECTOR, list<uint32_t>(), VECTOR)
SIDUS_DENSE_FILTER(starpu_vector_filter_list_long, VECTOR, list<long>(), VECTOR)
SIDUS_DENSE_FILTER(starpu_vector_filter_divide_in_2, VECTOR, divide_in_2(), VECTOR)
SIDUS_DENSE_FILTER(starpu_vector_filter_pick_variable, VECTOR, pick(0), VARIABLE)
SIDUS_CHILD_LAYOUT(starpu_vector_filter_pick_variable_child_ops, variable)

SIDUS_DENSE_FILTER(starpu_matrix_filter_block, MATRIX, block(0), MATRIX)
SIDUS_DENSE_FILTER(starpu_matrix_filter_block_shadow, MATRIX, shadow(0), MATRIX)
SIDUS_DENSE_FILTER(starpu_matrix_filter_vertical_block, MATRIX, block(1), MATRIX)
SIDUS_DENSE_FILTER(starpu_matrix_filter_vertical_block_shadow, MATRIX, shadow(1), MATRIX)
SIDUS_DENSE_FILTER(starpu_matrix_filter_pick_vector_y, MATRIX, pick(1), VECTOR)
SIDUS_DENSE_FILTER(starpu_matrix_filter_pick_variable, MATRIX, pick_element(), VARIABLE)
SIDUS_CHILD_LAYOUT(starpu_matrix_filter_pick_vector_child_ops, vector)
SIDUS_CHILD_LAYOUT(starpu_matrix_filter_pick_variable_child_ops, variable)

SIDUS_DENSE_FILTER(starpu_block_filter_block, BLOCK, block(0), BLOCK)
SIDUS_DENSE_FILTER(starpu_block_filter_block_shadow, BLOCK, shadow(0), BLOCK)
SIDUS_DENSE_FILTER(starpu_block_filter_vertical_block, BLOCK, block(1), BLOCK)
SIDUS_DENSE_FILTER(starpu_block_filter_vertical_block_shadow, BLOCK, shadow(1), BLOCK)
SIDUS_DENSE_FILTER(starpu_block_filter_depth_block, BLOCK, block(2), BLOCK)
SIDUS_DENSE_FILTER(starpu_block_filter_depth_block_shadow, BLOCK, shadow(2), BLOCK)
SIDUS_DENSE_FILTER(starpu_block_filter_pick_matrix_y, BLOCK, pick(1), MATRIX)
SIDUS_DENSE_FILTER(starpu_block_filter_pick_matrix_z, BLOCK, pick(2), MATRIX)
SIDUS_DENSE_FILTER(starpu_block_filter_pick_variable, BLOCK, pick_element(), VARIABLE)
SIDUS_CHILD_LAYOUT(starpu_block_filter_pick_matrix_child_ops, matrix)
SIDUS_CHILD_LAYOUT(starpu_block_filter_pick_variable_child_ops, variable)

SIDUS_DENSE_FILTER(starpu_tensor_filter_block, TENSOR, block(0), TENSOR)
SIDUS_DENSE_FILTER(starpu_tensor_filter_block_shadow, TENSOR, shadow(0), TENSOR)
SIDUS_DENSE_FILTER(starpu_tensor_filter_vertical_block, TENSOR, block(1), TENSOR)
SIDUS_DENSE_FILTER(starpu_tensor_filter_vertical_block_shadow, TENSOR, shadow(1), TENSOR)
SIDUS_DENSE_FILTER(starpu_tensor_filter_depth_block, TENSOR, block(2), TENSOR)
SIDUS_DENSE_FILTER(starpu_tensor_filter_depth_block_shadow, TENSOR, shadow(2), TENSOR)
SIDUS_DENSE_FILTER(starpu_tensor_filter_time_block, TENSOR, block(3), TENSOR)
SIDUS_DENSE_FILTER(starpu_tensor_filter_time_block_shadow, TENSOR, shadow(3), TENSOR)
SIDUS_DENSE_FILTER(starpu_tensor_filter_pick_block_y, TENSOR, pick(1), BLOCK)
SIDUS_DENSE_FILTER(starpu_tensor_filter_pick_block_z, TENSOR, pick(2), BLOCK)
SIDUS_DENSE_FILTER(starpu_tensor_filter_pick_block_t, TENSOR, pick(3), BLOCK)
SIDUS_DENSE_FILTER(starpu_tensor_filter_pick_variable, TENSOR, pick_element(), VARIABLE)
SIDUS_CHILD_LAYOUT(starpu_tensor_filter_pick_block_child_ops, block)
SIDUS_CHILD_LAYOUT(starpu_tensor_filter_pick_variable_child_ops, variable)

SIDUS_DENSE_FILTER(starpu_ndim_filter_block, NDIM, block(filter->filter_arg), NDIM)
SIDUS_DENSE_FILTER(starpu_ndim_filter_block_shadow, NDIM, shadow(filter->filter_arg), NDIM)
SIDUS_DENSE_FILTER(starpu_ndim_filter_to_variable, NDIM, block(filter->filter_arg), VARIABLE)
SIDUS_DENSE_FILTER(starpu_ndim_filter_to_vector, NDIM, block(filter->filter_arg), VECTOR)
SIDUS_DENSE_FILTER(starpu_ndim_filter_to_matrix, NDIM, block(filter->filter_arg), MATRIX)
SIDUS_DENSE_FILTER(starpu_ndim_filter_to_block, NDIM, block(filter->filter_arg), BLOCK)
SIDUS_DENSE_FILTER(starpu_ndim_filter_to_tensor, NDIM, block(filter->filter_arg), TENSOR)
SIDUS_DENSE_FILTER(starpu_ndim_filter_pick_ndim, NDIM, pick(filter->filter_arg), NDIM)
SIDUS_DENSE_FILTER(starpu_ndim_filter_1d_pick_variable, NDIM, pick(filter->filter_arg), VARIABLE)
SIDUS_DENSE_FILTER(starpu_ndim_filter_2d_pick_vector, NDIM, pick(filter->filter_arg), VECTOR)
SIDUS_DENSE_FILTER(starpu_ndim_filter_3d_pick_matrix, NDIM, pick(filter->filter_arg), MATRIX)
SIDUS_DENSE_FILTER(starpu_ndim_filter_4d_pick_block, NDIM, pick(filter->filter_arg), BLOCK)
SIDUS_DENSE_FILTER(starpu_ndim_filter_5d_pick_tensor, NDIM, pick(filter->filter_arg), TENSOR)
SIDUS_DENSE_FILTER(starpu_ndim_filter_pick_variable, NDIM, pick_element(), VARIABLE)
SIDUS_CHILD_LAYOUT(starpu_ndim_filter_to_variable_child_ops, variable)
SIDUS_CHILD_LAYOUT(starpu_ndim_filter_to_vector_child_ops, vector)
SIDUS_CHILD_LAYOUT(starpu_ndim_filter_to_matrix_child_ops, matrix)
SIDUS_CHILD_LAYOUT(starpu_ndim_filter_to_block_child_ops, block)
SIDUS_CHILD_LAYOUT(starpu_ndim_filter_to_tensor_child_ops, tensor)
SIDUS_CHILD_LAYOUT(starpu_ndim_filter_pick_variable_child_ops, variable)
SIDUS_CHILD_LAYOUT(starpu_ndim_filter_pick_vector_child_ops, vector)
SIDUS_CHILD_LAYOUT(starpu_ndim_filter_pick_matrix_child_ops, matrix)
SIDUS_CHILD_LAYOUT(starpu_ndim_filter_pick_block_child_ops, block)
SIDUS_CHILD_LAYOUT(starpu_ndim_filter_pick_tensor_child_ops, tensor)

#undef SIDUS_DENSE_FILTER
#undef SIDUS_CHILD_LAYOUT
