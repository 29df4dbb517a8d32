// The compiled half of <sidus/starpu.hpp>.

#include <algorithm>
#include <limits>

#include <fmt/format.h>
#include <sidus/starpu.hpp>

#include "starpu/data/handle.hpp"
#include "starpu/layouts/array_form.hpp"

namespace sidus::starpu {

namespace capi = sidus::detail::capi;
using sidus::detail::data;
using sidus::detail::misuse;

namespace {

/// A handle without a home, of the C layout that has this shape.
starpu_data_handle_t register_like(const sidus::detail::layout& shape) {
  std::array<std::uint32_t, sidus::detail::max_rank> n{};
  std::array<std::uint32_t, sidus::detail::max_rank> ld{};
  for (std::size_t d = 0; d != shape.rank(); ++d) {
    n[d] = static_cast<std::uint32_t>(shape.extents()[d]);
    ld[d] = static_cast<std::uint32_t>(shape.strides()[d]);
  }
  const std::size_t bytes = shape.element_bytes();
  starpu_data_handle_t made = nullptr;
  switch (shape.rank()) {
    case 0: starpu_variable_data_register(&made, -1, 0, bytes); break;
    case 1: starpu_vector_data_register(&made, -1, 0, n[0], bytes); break;
    case 2: starpu_matrix_data_register(&made, -1, 0, ld[1], n[0], n[1], bytes); break;
    case 3: starpu_block_data_register(&made, -1, 0, ld[1], ld[2], n[0], n[1], n[2], bytes); break;
    case 4:
      starpu_tensor_data_register(&made, -1, 0, ld[1], ld[2], ld[3], n[0], n[1], n[2], n[3], bytes);
      break;
    default: starpu_ndim_data_register(&made, -1, 0, ld.data(), n.data(), shape.rank(), bytes);
  }
  return made;
}

}  // namespace

runtime& current_runtime() {
  if (capi::running == nullptr) throw error("the C API is not started; call starpu_init first");
  return *capi::running->facade;
}

data* detail::engine_handle(starpu_data_handle_t from, std::size_t element_bytes, std::size_t rank,
                            std::source_location where) {
  if (from == nullptr || from->magic != capi::handle_state::living)
    misuse(where, "the C handle is not registered");
  data& target = *from->target;
  if (target.interface->manages_devices)
    misuse(where, fmt::format("\"{}\" is not a dense array", target.name));
  if (target.shape.rank() != rank || target.shape.element_bytes() != element_bytes) {
    misuse(where,
           fmt::format("\"{}\" has rank {} and elements of {} bytes, not rank {} and {} bytes", target.name,
                       target.shape.rank(), target.shape.element_bytes(), rank, element_bytes));
  }
  capi::root_of(*from).is_named_in_cpp = true;
  return &target;
}

starpu_data_handle_t detail::c_handle(data* from, std::source_location where) {
  static std::mutex naming;
  sidus::detail::door::inside(current_runtime())->factory().check(from, label("c_handle", where));
  const std::lock_guard held(naming);
  if (capi::is_c_handle(*from)) return &capi::state_of(*from);
  if (from->root->home != sidus::detail::memory_id::host)
    misuse(where,
           fmt::format("C cannot share \"{}\", whose memory is on a device; register that in C", from->name));
  const sidus::detail::layout& shape = from->shape;
  const auto is_too_large = [](std::size_t count) {
    return count > std::numeric_limits<std::uint32_t>::max();
  };
  if (from->object != nullptr || std::any_of(shape.extents(), shape.extents() + shape.rank(), is_too_large) ||
      std::any_of(shape.strides(), shape.strides() + shape.rank(), is_too_large)) {
    misuse(where,
           fmt::format(
               "C cannot describe \"{}\", which is packed or has more than 2^32 elements along a dimension",
               from->name));
  }
  // Copies of it that exist already would have no C name.
  from->owner->plans().settle(*from, where);
  starpu_data_handle_t model = register_like(shape);
  model->target->interface->describe_like(*model->target, *from);
  starpu_data_unregister_submit(model);
  capi::handle_state& made = capi::state_of(*from);
  made.lent = true;
  made.home = from->borrowed ? STARPU_MAIN_RAM : -1;
  if (from->borrowed) made.bind(0, from->host);
  return &made;
}

}  // namespace sidus::starpu
