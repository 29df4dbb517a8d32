// What a Fortran kernel asks about its buffers. `index` counts from 0.

#include <starpu.h>

namespace sidus::detail::capi::fortran {

SIDUS_BEGIN_C_API

uintptr_t fstarpu_variable_get_ptr(void** buffers, int index) {
  return STARPU_VARIABLE_GET_PTR(buffers[index]);
}

uintptr_t fstarpu_vector_get_ptr(void** buffers, int index) { return STARPU_VECTOR_GET_PTR(buffers[index]); }
uint32_t fstarpu_vector_get_nx(void** buffers, int index) { return STARPU_VECTOR_GET_NX(buffers[index]); }

uintptr_t fstarpu_matrix_get_ptr(void** buffers, int index) { return STARPU_MATRIX_GET_PTR(buffers[index]); }
uint32_t fstarpu_matrix_get_nx(void** buffers, int index) { return STARPU_MATRIX_GET_NX(buffers[index]); }
uint32_t fstarpu_matrix_get_ny(void** buffers, int index) { return STARPU_MATRIX_GET_NY(buffers[index]); }
uint32_t fstarpu_matrix_get_ld(void** buffers, int index) { return STARPU_MATRIX_GET_LD(buffers[index]); }

uintptr_t fstarpu_block_get_ptr(void** buffers, int index) { return STARPU_BLOCK_GET_PTR(buffers[index]); }
uint32_t fstarpu_block_get_nx(void** buffers, int index) { return STARPU_BLOCK_GET_NX(buffers[index]); }
uint32_t fstarpu_block_get_ny(void** buffers, int index) { return STARPU_BLOCK_GET_NY(buffers[index]); }
uint32_t fstarpu_block_get_nz(void** buffers, int index) { return STARPU_BLOCK_GET_NZ(buffers[index]); }
uint32_t fstarpu_block_get_ldy(void** buffers, int index) { return STARPU_BLOCK_GET_LDY(buffers[index]); }
uint32_t fstarpu_block_get_ldz(void** buffers, int index) { return STARPU_BLOCK_GET_LDZ(buffers[index]); }

uintptr_t fstarpu_tensor_get_ptr(void** buffers, int index) { return STARPU_TENSOR_GET_PTR(buffers[index]); }
uint32_t fstarpu_tensor_get_nx(void** buffers, int index) { return STARPU_TENSOR_GET_NX(buffers[index]); }
uint32_t fstarpu_tensor_get_ny(void** buffers, int index) { return STARPU_TENSOR_GET_NY(buffers[index]); }
uint32_t fstarpu_tensor_get_nz(void** buffers, int index) { return STARPU_TENSOR_GET_NZ(buffers[index]); }
uint32_t fstarpu_tensor_get_nt(void** buffers, int index) { return STARPU_TENSOR_GET_NT(buffers[index]); }
uint32_t fstarpu_tensor_get_ldy(void** buffers, int index) { return STARPU_TENSOR_GET_LDY(buffers[index]); }
uint32_t fstarpu_tensor_get_ldz(void** buffers, int index) { return STARPU_TENSOR_GET_LDZ(buffers[index]); }
uint32_t fstarpu_tensor_get_ldt(void** buffers, int index) { return STARPU_TENSOR_GET_LDT(buffers[index]); }

SIDUS_END_C_API

}  // namespace sidus::detail::capi::fortran
