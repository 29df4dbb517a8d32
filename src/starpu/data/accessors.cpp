// Reading a built-in layout's fields through its handle. Programs mix layouts that begin alike, so nothing
// checks the layout.

#include <fmt/core.h>
#include <starpu.h>

#include "base/diagnostics.hpp"
#include "starpu/data/handle.hpp"

namespace {

void* main_descriptor(starpu_data_handle_t handle) {
  return starpu_data_get_interface_on_node(handle, STARPU_MAIN_RAM);
}

void* local_descriptor(starpu_data_handle_t handle) {
  const unsigned node = starpu_worker_get_local_memory_node();
  return sidus::detail::capi::pointed(handle, node, "starpu_*_get_local_*").descriptor(node);
}

size_t existing_dimension(starpu_data_handle_t handle, size_t dimension) {
  if (const size_t rank = starpu_ndim_get_ndim(handle); dimension >= rank) {
    sidus::detail::fatal(fmt::format("there is no dimension {} in an array of {}", dimension, rank));
  }
  return dimension;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a type.
#define SIDUS_ACCESSOR(type, layout, prefix, field, descriptor)                  \
  type starpu_##layout##_get_##prefix##field(starpu_data_handle_t handle) {      \
    return static_cast<starpu_##layout##_interface*>(descriptor(handle))->field; \
  }
#define SIDUS_FIELD(type, layout, field) SIDUS_ACCESSOR(type, layout, , field, main_descriptor)
#define SIDUS_LOCAL_FIELD(type, layout, field) SIDUS_ACCESSOR(type, layout, local_, field, local_descriptor)

SIDUS_FIELD(size_t, variable, elemsize)
SIDUS_LOCAL_FIELD(uintptr_t, variable, ptr)

SIDUS_FIELD(uint32_t, vector, nx)
SIDUS_FIELD(size_t, vector, elemsize)
SIDUS_FIELD(size_t, vector, allocsize)
SIDUS_LOCAL_FIELD(uintptr_t, vector, ptr)

SIDUS_FIELD(uint32_t, matrix, nx)
SIDUS_FIELD(uint32_t, matrix, ny)
SIDUS_LOCAL_FIELD(uint32_t, matrix, ld)
SIDUS_FIELD(size_t, matrix, elemsize)
SIDUS_FIELD(size_t, matrix, allocsize)
SIDUS_LOCAL_FIELD(uintptr_t, matrix, ptr)

SIDUS_FIELD(uint32_t, block, nx)
SIDUS_FIELD(uint32_t, block, ny)
SIDUS_FIELD(uint32_t, block, nz)
SIDUS_LOCAL_FIELD(uint32_t, block, ldy)
SIDUS_LOCAL_FIELD(uint32_t, block, ldz)
SIDUS_FIELD(size_t, block, elemsize)
SIDUS_LOCAL_FIELD(uintptr_t, block, ptr)

SIDUS_FIELD(uint32_t, tensor, nx)
SIDUS_FIELD(uint32_t, tensor, ny)
SIDUS_FIELD(uint32_t, tensor, nz)
SIDUS_FIELD(uint32_t, tensor, nt)
SIDUS_LOCAL_FIELD(uint32_t, tensor, ldy)
SIDUS_LOCAL_FIELD(uint32_t, tensor, ldz)
SIDUS_LOCAL_FIELD(uint32_t, tensor, ldt)
SIDUS_FIELD(size_t, tensor, elemsize)
SIDUS_LOCAL_FIELD(uintptr_t, tensor, ptr)

SIDUS_FIELD(uint32_t*, ndim, nn)
SIDUS_LOCAL_FIELD(uint32_t*, ndim, ldn)
SIDUS_FIELD(size_t, ndim, ndim)
SIDUS_FIELD(size_t, ndim, elemsize)
SIDUS_LOCAL_FIELD(uintptr_t, ndim, ptr)

SIDUS_FIELD(uint32_t, csr, nnz)
SIDUS_FIELD(uint32_t, csr, nrow)
SIDUS_FIELD(uint32_t, csr, firstentry)
SIDUS_FIELD(size_t, csr, elemsize)
SIDUS_LOCAL_FIELD(uintptr_t, csr, nzval)
SIDUS_LOCAL_FIELD(uint32_t*, csr, colind)
SIDUS_LOCAL_FIELD(uint32_t*, csr, rowptr)

SIDUS_FIELD(uint32_t, bcsr, nnz)
SIDUS_FIELD(uint32_t, bcsr, nrow)
SIDUS_FIELD(uint32_t, bcsr, firstentry)
SIDUS_FIELD(uint32_t, bcsr, r)
SIDUS_FIELD(uint32_t, bcsr, c)
SIDUS_FIELD(size_t, bcsr, elemsize)
SIDUS_LOCAL_FIELD(uintptr_t, bcsr, nzval)
SIDUS_LOCAL_FIELD(uint32_t*, bcsr, colind)
SIDUS_LOCAL_FIELD(uint32_t*, bcsr, rowptr)

#undef SIDUS_LOCAL_FIELD
#undef SIDUS_FIELD
#undef SIDUS_ACCESSOR

uint32_t starpu_ndim_get_ni(starpu_data_handle_t handle, size_t dimension) {
  return starpu_ndim_get_nn(handle)[existing_dimension(handle, dimension)];
}

uint32_t starpu_ndim_get_local_ldi(starpu_data_handle_t handle, size_t dimension) {
  return starpu_ndim_get_local_ldn(handle)[existing_dimension(handle, dimension)];
}
