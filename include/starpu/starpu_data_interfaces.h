/* Data layouts: how an application defines its own, and the built-in ones. */
#include <starpu.h>

#ifndef SIDUS_STARPU_DATA_INTERFACES_H
#define SIDUS_STARPU_DATA_INTERFACES_H

SIDUS_BEGIN_C_API

#if defined(STARPU_USE_CUDA) && !defined(STARPU_DONT_INCLUDE_CUDA_HEADERS)
typedef cudaStream_t starpu_cudaStream_t;
#else
typedef void* starpu_cudaStream_t;
#endif
typedef void* starpu_hipStream_t;
#if defined(STARPU_USE_OPENCL) && !defined(__CUDACC__)
#define SIDUS_OPENCL_EVENT cl_event
#else
#define SIDUS_OPENCL_EVENT void
#endif

/* Ways to copy between two descriptors; any_to_any is enough. Each gives 0, or -EAGAIN for a copy under way.
 * There are no HIP or FPGA workers, so their methods are never called. */
struct starpu_data_copy_methods {
  int (*can_copy)(void* from, unsigned from_node, void* to, unsigned to_node, unsigned handling_node);
  int (*ram_to_ram)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*ram_to_cuda)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*ram_to_hip)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*ram_to_opencl)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*ram_to_max_fpga)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*cuda_to_ram)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*cuda_to_cuda)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*hip_to_ram)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*hip_to_hip)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*opencl_to_ram)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*opencl_to_opencl)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*max_fpga_to_ram)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*ram_to_cuda_async)(void* from, unsigned from_node, void* to, unsigned to_node,
                           starpu_cudaStream_t stream);
  int (*cuda_to_ram_async)(void* from, unsigned from_node, void* to, unsigned to_node,
                           starpu_cudaStream_t stream);
  int (*cuda_to_cuda_async)(void* from, unsigned from_node, void* to, unsigned to_node,
                            starpu_cudaStream_t stream);
  int (*ram_to_hip_async)(void* from, unsigned from_node, void* to, unsigned to_node,
                          starpu_hipStream_t stream);
  int (*hip_to_ram_async)(void* from, unsigned from_node, void* to, unsigned to_node,
                          starpu_hipStream_t stream);
  int (*hip_to_hip_async)(void* from, unsigned from_node, void* to, unsigned to_node,
                          starpu_hipStream_t stream);
  int (*ram_to_opencl_async)(void* from, unsigned from_node, void* to, unsigned to_node,
                             SIDUS_OPENCL_EVENT* event);
  int (*opencl_to_ram_async)(void* from, unsigned from_node, void* to, unsigned to_node,
                             SIDUS_OPENCL_EVENT* event);
  int (*opencl_to_opencl_async)(void* from, unsigned from_node, void* to, unsigned to_node,
                                SIDUS_OPENCL_EVENT* event);
  int (*ram_to_max_fpga_async)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*max_fpga_to_ram_async)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*any_to_any)(void* from, unsigned from_node, void* to, unsigned to_node, void* async_data);
};
#undef SIDUS_OPENCL_EVENT

/* Applications' own ids lie beyond the list, which C++ allows only with a stated type. */
#ifdef __cplusplus
#define SIDUS_ANY_INT : int
#else
#define SIDUS_ANY_INT
#endif
enum starpu_data_interface_id SIDUS_ANY_INT {
  STARPU_UNKNOWN_INTERFACE_ID = -1,
  STARPU_MATRIX_INTERFACE_ID,
  STARPU_BLOCK_INTERFACE_ID,
  STARPU_VECTOR_INTERFACE_ID,
  STARPU_CSR_INTERFACE_ID,
  STARPU_BCSR_INTERFACE_ID,
  STARPU_VARIABLE_INTERFACE_ID,
  STARPU_VOID_INTERFACE_ID,
  STARPU_MULTIFORMAT_INTERFACE_ID,
  STARPU_COO_INTERFACE_ID,
  STARPU_TENSOR_INTERFACE_ID,
  STARPU_NDIM_INTERFACE_ID,
  STARPU_MAX_INTERFACE_ID
};
#undef SIDUS_ANY_INT

struct starpu_multiformat_data_interface_ops;

/* A layout. A handle has one descriptor of interface_size bytes for each node below STARPU_MAXNODES. */
struct starpu_data_interface_ops {
  /* Fills every node's descriptor from the caller's, which is a temporary. */
  void (*register_data_handle)(starpu_data_handle_t handle, int home_node, void* descriptor);
  void (*unregister_data_handle)(starpu_data_handle_t handle);
  /* Gives the bytes allocated, or -ENOMEM. */
  starpu_ssize_t (*allocate_data_on_node)(void* descriptor, unsigned node);
  void (*free_data_on_node)(void* descriptor, unsigned node);
  void (*cache_data_on_node)(void* cached, void* descriptor, unsigned node);
  void (*reuse_data_on_node)(void* descriptor, const void* cached, unsigned node);
  /* Data is never mapped between nodes, so these three are never called. */
  int (*map_data)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*unmap_data)(void* from, unsigned from_node, void* to, unsigned to_node);
  int (*update_map)(void* from, unsigned from_node, void* to, unsigned to_node);
  void (*init)(void* descriptor);
  const struct starpu_data_copy_methods* copy_methods;
  /* Used if there is no to_pointer. */
  void* (*handle_to_pointer)(starpu_data_handle_t handle, unsigned node);
  void* (*to_pointer)(void* descriptor, unsigned node);
  size_t (*get_size)(starpu_data_handle_t handle);
  size_t (*get_alloc_size)(starpu_data_handle_t handle);
  size_t (*get_max_size)(starpu_data_handle_t handle);
  uint32_t (*footprint)(starpu_data_handle_t handle);
  uint32_t (*alloc_footprint)(starpu_data_handle_t handle);
  /* 1 means equal. */
  int (*compare)(void* first, void* second);
  int (*alloc_compare)(void* first, void* second);
  void (*display)(starpu_data_handle_t handle, FILE* output);
  starpu_ssize_t (*describe)(void* descriptor, char* text, size_t size);
  enum starpu_data_interface_id interfaceid;
  size_t interface_size;
  char is_multiformat;
  char dontcache;
  struct starpu_multiformat_data_interface_ops* (*get_mf_ops)(void* descriptor);
  /* Allocates *packed with starpu_malloc_on_node_flags; if packed is NULL, only reports the size. */
  int (*pack_data)(starpu_data_handle_t handle, unsigned node, void** packed, starpu_ssize_t* bytes);
  int (*peek_data)(starpu_data_handle_t handle, unsigned node, void* packed, size_t bytes);
  /* Like peek_data, and then frees the buffer. */
  int (*unpack_data)(starpu_data_handle_t handle, unsigned node, void* packed, size_t bytes);
  int (*pack_meta)(void* descriptor, void** packed, starpu_ssize_t* bytes);
  int (*unpack_meta)(void** descriptor, void* packed, starpu_ssize_t* bytes);
  int (*free_meta)(void* descriptor);
  const char* name;
};

/* With a home node of -1, the runtime allocates at first use and writes nothing back. */
void starpu_data_register(starpu_data_handle_t* handle, int home_node, void* descriptor,
                          struct starpu_data_interface_ops* ops);
void starpu_data_register_ops(struct starpu_data_interface_ops* ops);
void starpu_data_register_same(starpu_data_handle_t* handle, starpu_data_handle_t model);
/* Says that the caller is about to point that node's descriptor at a buffer of its own, which the handle then
 * uses there. It gives the handle no value. The built-in layouts' *_ptr_register functions do both. */
void starpu_data_ptr_register(starpu_data_handle_t handle, unsigned node);
int starpu_data_interface_get_next_id(void);

void* starpu_data_get_interface_on_node(starpu_data_handle_t handle, unsigned node);
struct starpu_data_interface_ops* starpu_data_get_interface_ops(starpu_data_handle_t handle);
enum starpu_data_interface_id starpu_data_get_interface_id(starpu_data_handle_t handle);
int starpu_data_get_home_node(starpu_data_handle_t handle);
void* starpu_data_handle_to_pointer(starpu_data_handle_t handle, unsigned node);
void* starpu_data_get_local_ptr(starpu_data_handle_t handle);
size_t starpu_data_get_size(starpu_data_handle_t handle);
size_t starpu_data_get_alloc_size(starpu_data_handle_t handle);
starpu_ssize_t starpu_data_get_max_size(starpu_data_handle_t handle);
/* The layout's name, and what its `describe` says. */
void starpu_data_print(starpu_data_handle_t handle, unsigned node, FILE* output);

int starpu_data_pack(starpu_data_handle_t handle, void** packed, starpu_ssize_t* bytes);
int starpu_data_pack_node(starpu_data_handle_t handle, unsigned node, void** packed, starpu_ssize_t* bytes);
int starpu_data_peek(starpu_data_handle_t handle, void* packed, size_t bytes);
int starpu_data_peek_node(starpu_data_handle_t handle, unsigned node, void* packed, size_t bytes);
int starpu_data_unpack(starpu_data_handle_t handle, void* packed, size_t bytes);
int starpu_data_unpack_node(starpu_data_handle_t handle, unsigned node, void* packed, size_t bytes);

/* For any_to_any, which passes its async_data on. Offsets, blocks and leading dimensions are in bytes. */
int starpu_interface_copy(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                          size_t to_offset, unsigned to_node, size_t bytes, void* async_data);
int starpu_interface_copy2d(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                            size_t to_offset, unsigned to_node, size_t block_bytes, size_t blocks,
                            size_t from_ld, size_t to_ld, void* async_data);
int starpu_interface_copy3d(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                            size_t to_offset, unsigned to_node, size_t block_bytes, size_t blocks1,
                            size_t from_ld1, size_t to_ld1, size_t blocks2, size_t from_ld2, size_t to_ld2,
                            void* async_data);
int starpu_interface_copy4d(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                            size_t to_offset, unsigned to_node, size_t block_bytes, size_t blocks1,
                            size_t from_ld1, size_t to_ld1, size_t blocks2, size_t from_ld2, size_t to_ld2,
                            size_t blocks3, size_t from_ld3, size_t to_ld3, void* async_data);
/* Here extents and strides are in elements, and the first stride is 1. */
int starpu_interface_copynd(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                            size_t to_offset, unsigned to_node, size_t elemsize, size_t ndim, uint32_t* nn,
                            uint32_t* from_ldn, uint32_t* to_ldn, void* async_data);
/* For a layout's map_data, unmap_data and update_map. A buffer maps only to its own node; for any other, the
 * status is -EIO. */
uintptr_t starpu_interface_map(uintptr_t from, size_t from_offset, unsigned from_node, unsigned to_node,
                               size_t bytes, int* status);
int starpu_interface_unmap(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                           unsigned to_node, size_t bytes);
int starpu_interface_update_map(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                                size_t to_offset, unsigned to_node, size_t bytes);
/* Hints for statistics and traces, which do nothing. */
void starpu_interface_data_copy(unsigned from_node, unsigned to_node, size_t bytes);
void starpu_interface_start_driver_copy_async(unsigned from_node, unsigned to_node, double* start);
void starpu_interface_end_driver_copy_async(unsigned from_node, unsigned to_node, double start);

/* The built-in layouts. nx is the contiguous dimension, and leading dimensions count elements. An OpenCL
 * kernel finds its data in the cl_mem dev_handle, at offset bytes. */

/* No data: a handle that only orders tasks. */
extern struct starpu_data_interface_ops starpu_interface_void_ops;
void starpu_void_data_register(starpu_data_handle_t* handle);

/* One value. */
struct starpu_variable_interface {
  enum starpu_data_interface_id id;
  uintptr_t ptr;
  uintptr_t dev_handle;
  size_t offset;
  size_t elemsize;
};
extern struct starpu_data_interface_ops starpu_interface_variable_ops;
void starpu_variable_data_register(starpu_data_handle_t* handle, int home_node, uintptr_t ptr,
                                   size_t elemsize);
void starpu_variable_ptr_register(starpu_data_handle_t handle, unsigned node, uintptr_t ptr,
                                  uintptr_t dev_handle, size_t offset);
size_t starpu_variable_get_elemsize(starpu_data_handle_t handle);
uintptr_t starpu_variable_get_local_ptr(starpu_data_handle_t handle);
#define STARPU_VARIABLE_GET_PTR(descriptor) (((struct starpu_variable_interface*)(descriptor))->ptr)
#define STARPU_VARIABLE_GET_DEV_HANDLE(descriptor) \
  (((struct starpu_variable_interface*)(descriptor))->dev_handle)
#define STARPU_VARIABLE_GET_OFFSET(descriptor) (((struct starpu_variable_interface*)(descriptor))->offset)
#define STARPU_VARIABLE_GET_ELEMSIZE(descriptor) (((struct starpu_variable_interface*)(descriptor))->elemsize)

/* slice_base is the index, in the unpartitioned vector, of the first element. */
struct starpu_vector_interface {
  enum starpu_data_interface_id id;
  uintptr_t ptr;
  uintptr_t dev_handle;
  size_t offset;
  uint32_t nx;
  size_t elemsize;
  uint32_t slice_base;
  size_t allocsize;
};
extern struct starpu_data_interface_ops starpu_interface_vector_ops;
void starpu_vector_data_register(starpu_data_handle_t* handle, int home_node, uintptr_t ptr, uint32_t nx,
                                 size_t elemsize);
void starpu_vector_data_register_allocsize(starpu_data_handle_t* handle, int home_node, uintptr_t ptr,
                                           uint32_t nx, size_t elemsize, size_t allocsize);
void starpu_vector_ptr_register(starpu_data_handle_t handle, unsigned node, uintptr_t ptr,
                                uintptr_t dev_handle, size_t offset);
uint32_t starpu_vector_get_nx(starpu_data_handle_t handle);
size_t starpu_vector_get_elemsize(starpu_data_handle_t handle);
size_t starpu_vector_get_allocsize(starpu_data_handle_t handle);
uintptr_t starpu_vector_get_local_ptr(starpu_data_handle_t handle);
#define STARPU_VECTOR_GET_PTR(descriptor) (((struct starpu_vector_interface*)(descriptor))->ptr)
#define STARPU_VECTOR_GET_DEV_HANDLE(descriptor) (((struct starpu_vector_interface*)(descriptor))->dev_handle)
#define STARPU_VECTOR_GET_OFFSET(descriptor) (((struct starpu_vector_interface*)(descriptor))->offset)
#define STARPU_VECTOR_GET_NX(descriptor) (((struct starpu_vector_interface*)(descriptor))->nx)
#define STARPU_VECTOR_GET_ELEMSIZE(descriptor) (((struct starpu_vector_interface*)(descriptor))->elemsize)
#define STARPU_VECTOR_GET_ALLOCSIZE(descriptor) (((struct starpu_vector_interface*)(descriptor))->allocsize)
#define STARPU_VECTOR_GET_SLICE_BASE(descriptor) (((struct starpu_vector_interface*)(descriptor))->slice_base)
#define STARPU_VECTOR_SET_NX(descriptor, value) ((void)(STARPU_VECTOR_GET_NX(descriptor) = (value)))

/* Two dimensions. */
struct starpu_matrix_interface {
  enum starpu_data_interface_id id;
  uintptr_t ptr;
  uintptr_t dev_handle;
  size_t offset;
  uint32_t nx;
  uint32_t ny;
  uint32_t ld;
  size_t elemsize;
  size_t allocsize;
};
extern struct starpu_data_interface_ops starpu_interface_matrix_ops;
void starpu_matrix_data_register(starpu_data_handle_t* handle, int home_node, uintptr_t ptr, uint32_t ld,
                                 uint32_t nx, uint32_t ny, size_t elemsize);
void starpu_matrix_data_register_allocsize(starpu_data_handle_t* handle, int home_node, uintptr_t ptr,
                                           uint32_t ld, uint32_t nx, uint32_t ny, size_t elemsize,
                                           size_t allocsize);
void starpu_matrix_ptr_register(starpu_data_handle_t handle, unsigned node, uintptr_t ptr,
                                uintptr_t dev_handle, size_t offset, uint32_t ld);
uint32_t starpu_matrix_get_nx(starpu_data_handle_t handle);
uint32_t starpu_matrix_get_ny(starpu_data_handle_t handle);
uint32_t starpu_matrix_get_local_ld(starpu_data_handle_t handle);
size_t starpu_matrix_get_elemsize(starpu_data_handle_t handle);
size_t starpu_matrix_get_allocsize(starpu_data_handle_t handle);
uintptr_t starpu_matrix_get_local_ptr(starpu_data_handle_t handle);
#define STARPU_MATRIX_GET_PTR(descriptor) (((struct starpu_matrix_interface*)(descriptor))->ptr)
#define STARPU_MATRIX_GET_DEV_HANDLE(descriptor) (((struct starpu_matrix_interface*)(descriptor))->dev_handle)
#define STARPU_MATRIX_GET_OFFSET(descriptor) (((struct starpu_matrix_interface*)(descriptor))->offset)
#define STARPU_MATRIX_GET_NX(descriptor) (((struct starpu_matrix_interface*)(descriptor))->nx)
#define STARPU_MATRIX_GET_NY(descriptor) (((struct starpu_matrix_interface*)(descriptor))->ny)
#define STARPU_MATRIX_GET_LD(descriptor) (((struct starpu_matrix_interface*)(descriptor))->ld)
#define STARPU_MATRIX_GET_ELEMSIZE(descriptor) (((struct starpu_matrix_interface*)(descriptor))->elemsize)
#define STARPU_MATRIX_GET_ALLOCSIZE(descriptor) (((struct starpu_matrix_interface*)(descriptor))->allocsize)
#define STARPU_MATRIX_SET_NX(descriptor, value) ((void)(STARPU_MATRIX_GET_NX(descriptor) = (value)))
#define STARPU_MATRIX_SET_NY(descriptor, value) ((void)(STARPU_MATRIX_GET_NY(descriptor) = (value)))
#define STARPU_MATRIX_SET_LD(descriptor, value) ((void)(STARPU_MATRIX_GET_LD(descriptor) = (value)))

/* Three dimensions. */
struct starpu_block_interface {
  enum starpu_data_interface_id id;
  uintptr_t ptr;
  uintptr_t dev_handle;
  size_t offset;
  uint32_t nx;
  uint32_t ny;
  uint32_t nz;
  uint32_t ldy;
  uint32_t ldz;
  size_t elemsize;
};
extern struct starpu_data_interface_ops starpu_interface_block_ops;
void starpu_block_data_register(starpu_data_handle_t* handle, int home_node, uintptr_t ptr, uint32_t ldy,
                                uint32_t ldz, uint32_t nx, uint32_t ny, uint32_t nz, size_t elemsize);
void starpu_block_ptr_register(starpu_data_handle_t handle, unsigned node, uintptr_t ptr,
                               uintptr_t dev_handle, size_t offset, uint32_t ldy, uint32_t ldz);
uint32_t starpu_block_get_nx(starpu_data_handle_t handle);
uint32_t starpu_block_get_ny(starpu_data_handle_t handle);
uint32_t starpu_block_get_nz(starpu_data_handle_t handle);
uint32_t starpu_block_get_local_ldy(starpu_data_handle_t handle);
uint32_t starpu_block_get_local_ldz(starpu_data_handle_t handle);
size_t starpu_block_get_elemsize(starpu_data_handle_t handle);
uintptr_t starpu_block_get_local_ptr(starpu_data_handle_t handle);
#define STARPU_BLOCK_GET_PTR(descriptor) (((struct starpu_block_interface*)(descriptor))->ptr)
#define STARPU_BLOCK_GET_DEV_HANDLE(descriptor) (((struct starpu_block_interface*)(descriptor))->dev_handle)
#define STARPU_BLOCK_GET_OFFSET(descriptor) (((struct starpu_block_interface*)(descriptor))->offset)
#define STARPU_BLOCK_GET_NX(descriptor) (((struct starpu_block_interface*)(descriptor))->nx)
#define STARPU_BLOCK_GET_NY(descriptor) (((struct starpu_block_interface*)(descriptor))->ny)
#define STARPU_BLOCK_GET_NZ(descriptor) (((struct starpu_block_interface*)(descriptor))->nz)
#define STARPU_BLOCK_GET_LDY(descriptor) (((struct starpu_block_interface*)(descriptor))->ldy)
#define STARPU_BLOCK_GET_LDZ(descriptor) (((struct starpu_block_interface*)(descriptor))->ldz)
#define STARPU_BLOCK_GET_ELEMSIZE(descriptor) (((struct starpu_block_interface*)(descriptor))->elemsize)

/* Four dimensions. */
struct starpu_tensor_interface {
  enum starpu_data_interface_id id;
  uintptr_t ptr;
  uintptr_t dev_handle;
  size_t offset;
  uint32_t nx;
  uint32_t ny;
  uint32_t nz;
  uint32_t nt;
  uint32_t ldy;
  uint32_t ldz;
  uint32_t ldt;
  size_t elemsize;
};
extern struct starpu_data_interface_ops starpu_interface_tensor_ops;
void starpu_tensor_data_register(starpu_data_handle_t* handle, int home_node, uintptr_t ptr, uint32_t ldy,
                                 uint32_t ldz, uint32_t ldt, uint32_t nx, uint32_t ny, uint32_t nz,
                                 uint32_t nt, size_t elemsize);
void starpu_tensor_ptr_register(starpu_data_handle_t handle, unsigned node, uintptr_t ptr,
                                uintptr_t dev_handle, size_t offset, uint32_t ldy, uint32_t ldz,
                                uint32_t ldt);
uint32_t starpu_tensor_get_nx(starpu_data_handle_t handle);
uint32_t starpu_tensor_get_ny(starpu_data_handle_t handle);
uint32_t starpu_tensor_get_nz(starpu_data_handle_t handle);
uint32_t starpu_tensor_get_nt(starpu_data_handle_t handle);
uint32_t starpu_tensor_get_local_ldy(starpu_data_handle_t handle);
uint32_t starpu_tensor_get_local_ldz(starpu_data_handle_t handle);
uint32_t starpu_tensor_get_local_ldt(starpu_data_handle_t handle);
size_t starpu_tensor_get_elemsize(starpu_data_handle_t handle);
uintptr_t starpu_tensor_get_local_ptr(starpu_data_handle_t handle);
#define STARPU_TENSOR_GET_PTR(descriptor) (((struct starpu_tensor_interface*)(descriptor))->ptr)
#define STARPU_TENSOR_GET_DEV_HANDLE(descriptor) (((struct starpu_tensor_interface*)(descriptor))->dev_handle)
#define STARPU_TENSOR_GET_OFFSET(descriptor) (((struct starpu_tensor_interface*)(descriptor))->offset)
#define STARPU_TENSOR_GET_NX(descriptor) (((struct starpu_tensor_interface*)(descriptor))->nx)
#define STARPU_TENSOR_GET_NY(descriptor) (((struct starpu_tensor_interface*)(descriptor))->ny)
#define STARPU_TENSOR_GET_NZ(descriptor) (((struct starpu_tensor_interface*)(descriptor))->nz)
#define STARPU_TENSOR_GET_NT(descriptor) (((struct starpu_tensor_interface*)(descriptor))->nt)
#define STARPU_TENSOR_GET_LDY(descriptor) (((struct starpu_tensor_interface*)(descriptor))->ldy)
#define STARPU_TENSOR_GET_LDZ(descriptor) (((struct starpu_tensor_interface*)(descriptor))->ldz)
#define STARPU_TENSOR_GET_LDT(descriptor) (((struct starpu_tensor_interface*)(descriptor))->ldt)
#define STARPU_TENSOR_GET_ELEMSIZE(descriptor) (((struct starpu_tensor_interface*)(descriptor))->elemsize)

/* Any number of dimensions, with extents nn and strides ldn. Registration copies both arrays. */
struct starpu_ndim_interface {
  enum starpu_data_interface_id id;
  uintptr_t ptr;
  uintptr_t dev_handle;
  size_t offset;
  size_t allocsize;
  uint32_t* nn;
  uint32_t* ldn;
  size_t ndim;
  size_t elemsize;
};
extern struct starpu_data_interface_ops starpu_interface_ndim_ops;
void starpu_ndim_data_register(starpu_data_handle_t* handle, int home_node, uintptr_t ptr, uint32_t* ldn,
                               uint32_t* nn, size_t ndim, size_t elemsize);
void starpu_ndim_ptr_register(starpu_data_handle_t handle, unsigned node, uintptr_t ptr, uintptr_t dev_handle,
                              size_t offset, uint32_t* ldn);
uint32_t* starpu_ndim_get_nn(starpu_data_handle_t handle);
uint32_t* starpu_ndim_get_local_ldn(starpu_data_handle_t handle);
uint32_t starpu_ndim_get_ni(starpu_data_handle_t handle, size_t dimension);
uint32_t starpu_ndim_get_local_ldi(starpu_data_handle_t handle, size_t dimension);
size_t starpu_ndim_get_ndim(starpu_data_handle_t handle);
size_t starpu_ndim_get_elemsize(starpu_data_handle_t handle);
uintptr_t starpu_ndim_get_local_ptr(starpu_data_handle_t handle);
#define STARPU_NDIM_GET_PTR(descriptor) (((struct starpu_ndim_interface*)(descriptor))->ptr)
#define STARPU_NDIM_GET_DEV_HANDLE(descriptor) (((struct starpu_ndim_interface*)(descriptor))->dev_handle)
#define STARPU_NDIM_GET_OFFSET(descriptor) (((struct starpu_ndim_interface*)(descriptor))->offset)
#define STARPU_NDIM_GET_NN(descriptor) (((struct starpu_ndim_interface*)(descriptor))->nn)
#define STARPU_NDIM_GET_LDN(descriptor) (((struct starpu_ndim_interface*)(descriptor))->ldn)
#define STARPU_NDIM_GET_NDIM(descriptor) (((struct starpu_ndim_interface*)(descriptor))->ndim)
#define STARPU_NDIM_GET_ELEMSIZE(descriptor) (((struct starpu_ndim_interface*)(descriptor))->elemsize)

/* Compressed sparse rows. Indices start at firstentry. The ram_ arrays are those registered in main memory.
 */
struct starpu_csr_interface {
  enum starpu_data_interface_id id;
  uint32_t nnz;
  uint32_t nrow;
  uintptr_t nzval;
  uint32_t* colind;
  uint32_t* rowptr;
  uint32_t* ram_colind;
  uint32_t* ram_rowptr;
  uint32_t firstentry;
  size_t elemsize;
};
extern struct starpu_data_interface_ops starpu_interface_csr_ops;
void starpu_csr_data_register(starpu_data_handle_t* handle, int home_node, uint32_t nnz, uint32_t nrow,
                              uintptr_t nzval, uint32_t* colind, uint32_t* rowptr, uint32_t firstentry,
                              size_t elemsize);
uint32_t starpu_csr_get_nnz(starpu_data_handle_t handle);
uint32_t starpu_csr_get_nrow(starpu_data_handle_t handle);
uint32_t starpu_csr_get_firstentry(starpu_data_handle_t handle);
size_t starpu_csr_get_elemsize(starpu_data_handle_t handle);
uintptr_t starpu_csr_get_local_nzval(starpu_data_handle_t handle);
uint32_t* starpu_csr_get_local_colind(starpu_data_handle_t handle);
uint32_t* starpu_csr_get_local_rowptr(starpu_data_handle_t handle);
#define STARPU_CSR_GET_NNZ(descriptor) (((struct starpu_csr_interface*)(descriptor))->nnz)
#define STARPU_CSR_GET_NROW(descriptor) (((struct starpu_csr_interface*)(descriptor))->nrow)
#define STARPU_CSR_GET_NZVAL(descriptor) (((struct starpu_csr_interface*)(descriptor))->nzval)
#define STARPU_CSR_GET_COLIND(descriptor) (((struct starpu_csr_interface*)(descriptor))->colind)
#define STARPU_CSR_GET_ROWPTR(descriptor) (((struct starpu_csr_interface*)(descriptor))->rowptr)
#define STARPU_CSR_GET_RAM_COLIND(descriptor) (((struct starpu_csr_interface*)(descriptor))->ram_colind)
#define STARPU_CSR_GET_RAM_ROWPTR(descriptor) (((struct starpu_csr_interface*)(descriptor))->ram_rowptr)
#define STARPU_CSR_GET_FIRSTENTRY(descriptor) (((struct starpu_csr_interface*)(descriptor))->firstentry)
#define STARPU_CSR_GET_ELEMSIZE(descriptor) (((struct starpu_csr_interface*)(descriptor))->elemsize)
#define STARPU_CSR_GET_NZVAL_DEV_HANDLE(descriptor) ((uintptr_t)STARPU_CSR_GET_NZVAL(descriptor))
#define STARPU_CSR_GET_COLIND_DEV_HANDLE(descriptor) ((uintptr_t)STARPU_CSR_GET_COLIND(descriptor))
#define STARPU_CSR_GET_ROWPTR_DEV_HANDLE(descriptor) ((uintptr_t)STARPU_CSR_GET_ROWPTR(descriptor))
#define STARPU_CSR_GET_OFFSET 0

/* The same, where each entry is a dense block of r rows and c columns. */
struct starpu_bcsr_interface {
  enum starpu_data_interface_id id;
  uint32_t nnz;
  uint32_t nrow;
  uintptr_t nzval;
  uint32_t* colind;
  uint32_t* rowptr;
  uint32_t* ram_colind;
  uint32_t* ram_rowptr;
  uint32_t firstentry;
  uint32_t r;
  uint32_t c;
  size_t elemsize;
};
extern struct starpu_data_interface_ops starpu_interface_bcsr_ops;
void starpu_bcsr_data_register(starpu_data_handle_t* handle, int home_node, uint32_t nnz, uint32_t nrow,
                               uintptr_t nzval, uint32_t* colind, uint32_t* rowptr, uint32_t firstentry,
                               uint32_t r, uint32_t c, size_t elemsize);
uint32_t starpu_bcsr_get_nnz(starpu_data_handle_t handle);
uint32_t starpu_bcsr_get_nrow(starpu_data_handle_t handle);
uint32_t starpu_bcsr_get_firstentry(starpu_data_handle_t handle);
uint32_t starpu_bcsr_get_r(starpu_data_handle_t handle);
uint32_t starpu_bcsr_get_c(starpu_data_handle_t handle);
size_t starpu_bcsr_get_elemsize(starpu_data_handle_t handle);
uintptr_t starpu_bcsr_get_local_nzval(starpu_data_handle_t handle);
uint32_t* starpu_bcsr_get_local_colind(starpu_data_handle_t handle);
uint32_t* starpu_bcsr_get_local_rowptr(starpu_data_handle_t handle);
#define STARPU_BCSR_GET_NNZ(descriptor) (((struct starpu_bcsr_interface*)(descriptor))->nnz)
#define STARPU_BCSR_GET_NROW(descriptor) (((struct starpu_bcsr_interface*)(descriptor))->nrow)
#define STARPU_BCSR_GET_NZVAL(descriptor) (((struct starpu_bcsr_interface*)(descriptor))->nzval)
#define STARPU_BCSR_GET_COLIND(descriptor) (((struct starpu_bcsr_interface*)(descriptor))->colind)
#define STARPU_BCSR_GET_ROWPTR(descriptor) (((struct starpu_bcsr_interface*)(descriptor))->rowptr)
#define STARPU_BCSR_GET_RAM_COLIND(descriptor) (((struct starpu_bcsr_interface*)(descriptor))->ram_colind)
#define STARPU_BCSR_GET_RAM_ROWPTR(descriptor) (((struct starpu_bcsr_interface*)(descriptor))->ram_rowptr)
#define STARPU_BCSR_GET_FIRSTENTRY(descriptor) (((struct starpu_bcsr_interface*)(descriptor))->firstentry)
#define STARPU_BCSR_GET_R(descriptor) (((struct starpu_bcsr_interface*)(descriptor))->r)
#define STARPU_BCSR_GET_C(descriptor) (((struct starpu_bcsr_interface*)(descriptor))->c)
#define STARPU_BCSR_GET_ELEMSIZE(descriptor) (((struct starpu_bcsr_interface*)(descriptor))->elemsize)
#define STARPU_BCSR_GET_NZVAL_DEV_HANDLE(descriptor) ((uintptr_t)STARPU_BCSR_GET_NZVAL(descriptor))
#define STARPU_BCSR_GET_COLIND_DEV_HANDLE(descriptor) ((uintptr_t)STARPU_BCSR_GET_COLIND(descriptor))
#define STARPU_BCSR_GET_ROWPTR_DEV_HANDLE(descriptor) ((uintptr_t)STARPU_BCSR_GET_ROWPTR(descriptor))
#define STARPU_BCSR_GET_OFFSET 0

/* A sparse matrix as a list of coordinates and values. */
struct starpu_coo_interface {
  enum starpu_data_interface_id id;
  uint32_t* columns;
  uint32_t* rows;
  uintptr_t values;
  uint32_t nx;
  uint32_t ny;
  uint32_t n_values;
  size_t elemsize;
};
extern struct starpu_data_interface_ops starpu_interface_coo_ops;
void starpu_coo_data_register(starpu_data_handle_t* handle, int home_node, uint32_t nx, uint32_t ny,
                              uint32_t n_values, uint32_t* columns, uint32_t* rows, uintptr_t values,
                              size_t elemsize);
#define STARPU_COO_GET_COLUMNS(descriptor) (((struct starpu_coo_interface*)(descriptor))->columns)
#define STARPU_COO_GET_ROWS(descriptor) (((struct starpu_coo_interface*)(descriptor))->rows)
#define STARPU_COO_GET_VALUES(descriptor) (((struct starpu_coo_interface*)(descriptor))->values)
#define STARPU_COO_GET_NX(descriptor) (((struct starpu_coo_interface*)(descriptor))->nx)
#define STARPU_COO_GET_NY(descriptor) (((struct starpu_coo_interface*)(descriptor))->ny)
#define STARPU_COO_GET_ELEMSIZE(descriptor) (((struct starpu_coo_interface*)(descriptor))->elemsize)
#define STARPU_COO_GET_NVALUES(descriptor) (((struct starpu_coo_interface*)(descriptor))->n_values)
#define STARPU_COO_GET_COLUMNS_DEV_HANDLE(descriptor) ((uintptr_t)STARPU_COO_GET_COLUMNS(descriptor))
#define STARPU_COO_GET_ROWS_DEV_HANDLE(descriptor) ((uintptr_t)STARPU_COO_GET_ROWS(descriptor))
#define STARPU_COO_GET_VALUES_DEV_HANDLE(descriptor) ((uintptr_t)STARPU_COO_GET_VALUES(descriptor))
#define STARPU_COO_GET_OFFSET 0

struct starpu_multiformat_data_interface_ops {
  size_t cpu_elemsize;
  size_t opencl_elemsize;
  struct starpu_codelet* cpu_to_opencl_cl;
  struct starpu_codelet* opencl_to_cpu_cl;
  size_t cuda_elemsize;
  struct starpu_codelet* cpu_to_cuda_cl;
  struct starpu_codelet* cuda_to_cpu_cl;
};

/* A vector with one format for each kind of worker, and codelets that convert between them. */
struct starpu_multiformat_interface {
  enum starpu_data_interface_id id;
  void* cpu_ptr;
  void* cuda_ptr;
  void* opencl_ptr;
  uint32_t nx;
  struct starpu_multiformat_data_interface_ops* ops;
  int awaits_conversion; /* the runtime's own */
};
extern struct starpu_data_interface_ops starpu_interface_multiformat_ops;
void starpu_multiformat_data_register(starpu_data_handle_t* handle, int home_node, void* ptr, uint32_t nx,
                                      struct starpu_multiformat_data_interface_ops* formats);
#define STARPU_MULTIFORMAT_GET_CPU_PTR(descriptor) \
  (((struct starpu_multiformat_interface*)(descriptor))->cpu_ptr)
#define STARPU_MULTIFORMAT_GET_CUDA_PTR(descriptor) \
  (((struct starpu_multiformat_interface*)(descriptor))->cuda_ptr)
#define STARPU_MULTIFORMAT_GET_OPENCL_PTR(descriptor) \
  (((struct starpu_multiformat_interface*)(descriptor))->opencl_ptr)
#define STARPU_MULTIFORMAT_GET_NX(descriptor) (((struct starpu_multiformat_interface*)(descriptor))->nx)

SIDUS_END_C_API

#endif
