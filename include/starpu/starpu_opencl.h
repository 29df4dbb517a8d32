/* OpenCL programs, queues and copies. `devid` numbers the OpenCL devices in use from 0. */
#include <starpu.h>

#ifndef SIDUS_STARPU_OPENCL_H
#define SIDUS_STARPU_OPENCL_H

#if defined(STARPU_USE_OPENCL) && !defined(__CUDACC__)

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
/* Programs written for StarPU use the calls of OpenCL 1.0. */
#ifndef CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#endif
#include <CL/cl.h>

SIDUS_BEGIN_C_API

struct starpu_opencl_program {
  cl_program programs[STARPU_MAXOPENCLDEVS];
};

void starpu_opencl_get_device(int devid, cl_device_id* device);
void starpu_opencl_get_context(int devid, cl_context* context);
void starpu_opencl_get_queue(int devid, cl_command_queue* queue);
void starpu_opencl_get_current_context(cl_context* context);
void starpu_opencl_get_current_queue(cl_command_queue* queue);

/* These build for every device, and give 0 or, after printing the compiler's log, EXIT_FAILURE. A file is
 * looked for as named, and then in STARPU_OPENCL_PROGRAM_DIR. */
int starpu_opencl_load_opencl_from_file(const char* file, struct starpu_opencl_program* program,
                                        const char* options);
int starpu_opencl_load_opencl_from_string(const char* source, struct starpu_opencl_program* program,
                                          const char* options);
int starpu_opencl_unload_opencl(struct starpu_opencl_program* program);

/* The first two keep the compiled program under STARPU_HOME, and the third loads it by its file name. */
int starpu_opencl_compile_opencl_from_file(const char* file, const char* options);
int starpu_opencl_compile_opencl_from_string(const char* source, const char* file, const char* options);
int starpu_opencl_load_binary_opencl(const char* file, struct starpu_opencl_program* program);

/* The first writes into buffers that must be large enough; the second allocates them with malloc. */
void starpu_opencl_load_program_source(const char* file, char* found_file, char* found_directory,
                                       char* source);
void starpu_opencl_load_program_source_malloc(const char* file, char** found_file, char** found_directory,
                                              char** source);

int starpu_opencl_load_kernel(cl_kernel* kernel, cl_command_queue* queue,
                              struct starpu_opencl_program* program, const char* name, int devid);
int starpu_opencl_release_kernel(cl_kernel kernel);
/* Takes pairs of a size_t and a pointer, ended by 0. Gives the number of arguments that were set. */
int starpu_opencl_set_kernel_args(cl_int* status, cl_kernel* kernel, ...);
int starpu_opencl_collect_stats(cl_event event);

const char* starpu_opencl_error_string(cl_int status);
void starpu_opencl_display_error(const char* function, const char* file, int line, const char* message,
                                 cl_int status);
/* Also aborts. */
void starpu_opencl_report_error(const char* function, const char* file, int line, const char* message,
                                cl_int status);
#define STARPU_OPENCL_DISPLAY_ERROR(status) \
  starpu_opencl_display_error(__func__, __FILE__, __LINE__, NULL, (status))
#define STARPU_OPENCL_REPORT_ERROR(status) \
  starpu_opencl_report_error(__func__, __FILE__, __LINE__, NULL, (status))
#define STARPU_OPENCL_REPORT_ERROR_WITH_MSG(message, status) \
  starpu_opencl_report_error(__func__, __FILE__, __LINE__, (message), (status))

cl_int starpu_opencl_allocate_memory(int devid, cl_mem* buffer, size_t bytes, cl_mem_flags flags);

/* With an event, the copy is only started and *progress, if given, becomes -EAGAIN; without one it becomes 0.
 */
cl_int starpu_opencl_copy_ram_to_opencl(void* from, unsigned from_node, cl_mem to, unsigned to_node,
                                        size_t bytes, size_t offset, cl_event* event, int* progress);
cl_int starpu_opencl_copy_opencl_to_ram(cl_mem from, unsigned from_node, void* to, unsigned to_node,
                                        size_t bytes, size_t offset, cl_event* event, int* progress);
cl_int starpu_opencl_copy_opencl_to_opencl(cl_mem from, unsigned from_node, size_t from_offset, cl_mem to,
                                           unsigned to_node, size_t to_offset, size_t bytes, cl_event* event,
                                           int* progress);
/* Chooses among the three, and gives the progress. */
cl_int starpu_opencl_copy_async_sync(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                                     size_t to_offset, unsigned to_node, size_t bytes, cl_event* event);

SIDUS_END_C_API

#endif
#endif
