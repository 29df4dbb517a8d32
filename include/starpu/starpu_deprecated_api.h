/* Older names for types, which programs still use. */
#include <starpu.h>

#ifndef SIDUS_STARPU_DEPRECATED_API_H
#define SIDUS_STARPU_DEPRECATED_API_H

typedef starpu_data_handle_t starpu_data_handle;
typedef struct starpu_codelet starpu_codelet_t;
typedef struct starpu_variable_interface starpu_variable_interface_t;
typedef struct starpu_vector_interface starpu_vector_interface_t;
typedef struct starpu_matrix_interface starpu_matrix_interface_t;
typedef struct starpu_block_interface starpu_block_interface_t;
typedef struct starpu_csr_interface starpu_csr_interface_t;
typedef struct starpu_bcsr_interface starpu_bcsr_interface_t;
typedef struct starpu_multiformat_interface starpu_multiformat_interface_t;

#endif
