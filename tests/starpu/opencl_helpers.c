/* Loading OpenCL programs, and the queues, buffers and copies around them. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for nftw */
#endif
#include <ftw.h>

#include "arrays.h"

static char directory[] = "opencl-helpers-XXXXXX";
static const char fill_source[] =
    "kernel void fill(global int *out, int base) { out[get_global_id(0)] = base + EXTRA; }\n";
static int devid;
static unsigned node;

static void write_file(const char* name, const char* text) {
  char path[128];
  snprintf(path, sizeof path, "%s/%s", directory, name);
  FILE* file = fopen(path, "w");
  CHECK(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static cl_mem new_buffer(size_t bytes) {
  cl_mem buffer;
  CHECK(starpu_opencl_allocate_memory(devid, &buffer, bytes, CL_MEM_READ_WRITE) == CL_SUCCESS);
  return buffer;
}

struct fill_call {
  struct starpu_opencl_program* program;
  int result;
};

static void call_fill(void* argument) {
  struct fill_call* call = argument;
  const int base = 100;
  cl_mem buffer = new_buffer(sizeof(int));
  cl_kernel kernel;
  cl_command_queue queue;
  cl_int status;
#if HAS_1_4
  CHECK(starpu_opencl_load_kernel(&kernel, &queue, call->program, "absent", devid) == CL_INVALID_KERNEL_NAME);
#endif
  CHECK(starpu_opencl_load_kernel(&kernel, &queue, call->program, "fill", devid) == CL_SUCCESS);
  CHECK(starpu_opencl_set_kernel_args(&status, &kernel, sizeof(cl_mem), &buffer, 4, &base, 4, &base, 0) == 2);
  CHECK(status == CL_INVALID_ARG_INDEX);
  run_kernel(queue, kernel, 1);
  CHECK(clFinish(queue) == CL_SUCCESS);
  CHECK(starpu_opencl_copy_opencl_to_ram(buffer, node, &call->result, STARPU_MAIN_RAM, sizeof(int), 0, NULL,
                                         NULL) == CL_SUCCESS);
  CHECK(clReleaseMemObject(buffer) == CL_SUCCESS);
}

/* Also unloads the program. */
static int result_of(struct starpu_opencl_program* program) {
  struct fill_call call = {program, 0};
  starpu_execute_on_each_worker(call_fill, &call, STARPU_OPENCL);
  CHECK(starpu_opencl_unload_opencl(program) == 0);
  return call.result;
}

static void programs_come_from_strings_files_and_binaries(void) {
  struct starpu_opencl_program program;
  CHECK(starpu_opencl_load_opencl_from_string(fill_source, &program, "-DEXTRA=1") == 0);
  CHECK(result_of(&program) == 101);

  write_file("fill.h", fill_source);
  write_file("fill.cl", "#include \"fill.h\"\n");
  CHECK(starpu_opencl_load_opencl_from_file("fill.cl", &program, "-DEXTRA=2") == 0);
  CHECK(result_of(&program) == 102);

  CHECK(starpu_opencl_compile_opencl_from_file("fill.cl", "-DEXTRA=2") == 0);
  CHECK(starpu_opencl_compile_opencl_from_string(fill_source, "other", "-DEXTRA=1") == 0);
  CHECK(starpu_opencl_load_binary_opencl("fill.cl", &program) == 0);
  CHECK(result_of(&program) == 102);
  CHECK(starpu_opencl_load_binary_opencl("other", &program) == 0);
  CHECK(result_of(&program) == 101);

  char *file, *folder, *source;
  starpu_opencl_load_program_source_malloc("fill.h", &file, &folder, &source);
  CHECK(strcmp(source, fill_source) == 0 && strncmp(file, folder, strlen(folder)) == 0 &&
        strcmp(file + strlen(folder), "fill.h") == 0);
  free(file);
  free(folder);
  free(source);
}

static void a_program_that_cannot_be_loaded_is_reported(void) {
  struct starpu_opencl_program program;
  CHECK(starpu_opencl_load_opencl_from_string("this is not OpenCL", &program, NULL) == EXIT_FAILURE);
#if HAS_1_4
  CHECK(starpu_opencl_load_opencl_from_file("absent.cl", &program, NULL) == EXIT_FAILURE);
  CHECK(starpu_opencl_load_binary_opencl("absent.cl", &program) == EXIT_FAILURE);
  CHECK(strcmp(starpu_opencl_error_string(CL_INVALID_VALUE), "CL_INVALID_VALUE") == 0);
#endif
}

static void a_worker_has_its_devices_objects(void* argument) {
  (void)argument;
  cl_context context, current_context, queues_context;
  cl_command_queue queue, current_queue;
  cl_device_id device, queues_device;
  starpu_opencl_get_context(devid, &context);
  starpu_opencl_get_current_context(&current_context);
  starpu_opencl_get_queue(devid, &queue);
  starpu_opencl_get_current_queue(&current_queue);
  starpu_opencl_get_device(devid, &device);
  CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &queues_context, NULL) ==
        CL_SUCCESS);
  CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &queues_device, NULL) ==
        CL_SUCCESS);
  CHECK(context == current_context && context == queues_context && queue == current_queue &&
        device == queues_device);
}

static void copies_honour_their_offsets(void* argument) {
  (void)argument;
  char sent[] = "abcdefgh", received[] = "........";
  cl_mem first = new_buffer(32), second = new_buffer(32);
  cl_event event;
  int progress = 1;
  CHECK(starpu_opencl_copy_ram_to_opencl(sent, STARPU_MAIN_RAM, first, node, 8, 4, &event, &progress) ==
        CL_SUCCESS);
  CHECK(progress == -EAGAIN && clWaitForEvents(1, &event) == CL_SUCCESS &&
        clReleaseEvent(event) == CL_SUCCESS);
  CHECK(starpu_opencl_copy_opencl_to_opencl(first, node, 6, second, node, 16, 5, NULL, &progress) ==
        CL_SUCCESS);
  CHECK(progress == 0);
  CHECK(starpu_opencl_copy_async_sync((uintptr_t)second, 17, node, (uintptr_t)received, 2, STARPU_MAIN_RAM, 4,
                                      NULL) == 0);
  CHECK(strcmp(received, "..defg..") == 0);
  CHECK(clReleaseMemObject(first) == CL_SUCCESS && clReleaseMemObject(second) == CL_SUCCESS);
}

/* A vector whose copies are the application's own, and are only started. */
static int start_copy(void* from, unsigned from_node, void* to, unsigned to_node, cl_event* event) {
  return starpu_opencl_copy_async_sync(STARPU_VECTOR_GET_DEV_HANDLE(from), 0, from_node,
                                       STARPU_VECTOR_GET_DEV_HANDLE(to), 0, to_node,
                                       STARPU_VECTOR_GET_NX(from) * sizeof(int), event);
}

static void the_runtime_waits_for_an_applications_copies(void) {
  static struct starpu_data_copy_methods methods = {.ram_to_opencl_async = start_copy,
                                                    .opencl_to_ram_async = start_copy};
  static struct starpu_data_interface_ops ops;
  ops = starpu_interface_vector_ops;
  ops.copy_methods = &methods;
  const struct box box = {{CELLS, 1, 1, 1, 1}, {1}};
  struct starpu_vector_interface vector = {
      STARPU_VECTOR_INTERFACE_ID, (uintptr_t)cells, (uintptr_t)cells, 0, CELLS, sizeof(int), 0, sizeof cells};
  reset_cells();
  for (int round = 1; round <= 20; round++) {
    starpu_data_handle_t handle;
    starpu_data_register(&handle, STARPU_MAIN_RAM, &vector, &ops);
    check_visit(handle, 0, &box, round);
    starpu_data_unregister(handle);
    check_cells();
  }
}

static int remove_entry(const char* path, const struct stat* status, int kind, struct FTW* place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

static void remove_directory(void) { nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

int main(void) {
  CHECK(mkdtemp(directory) != NULL);
  atexit(remove_directory);
  setenv("STARPU_HOME", directory, 1);
  setenv("STARPU_OPENCL_PROGRAM_DIR", directory, 1);
  start_arrays(2, (char*[]){"", "opencl"});
  const int worker = starpu_worker_get_by_type(STARPU_OPENCL_WORKER, 0);
  devid = starpu_worker_get_devid(worker);
  node = starpu_worker_get_memory_node(worker);

  programs_come_from_strings_files_and_binaries();
  a_program_that_cannot_be_loaded_is_reported();
  starpu_execute_on_each_worker(a_worker_has_its_devices_objects, NULL, STARPU_OPENCL);
  starpu_execute_on_each_worker(copies_honour_their_offsets, NULL, STARPU_OPENCL);
  the_runtime_waits_for_an_applications_copies();
  stop_arrays();
  return 0;
}
