// Each OpenCL worker's objects, and the kernels, buffers and copies that use them.

#include <fmt/core.h>

#include <sidus/opencl.hpp>
#include <vector>

#include "starpu/core/session.hpp"
#include "starpu/layouts/dense_form.hpp"

namespace capi = sidus::detail::capi;

namespace {

/// Refuses with `problem` if no OpenCL worker matches.
template <class Matches, class Problem>
sidus::opencl_queue& find_opencl_queue(const char* function, Matches matches, Problem problem) {
  for (const capi::worker_entry& entry : capi::current(function).workers) {
    if (entry.type == STARPU_OPENCL_WORKER && matches(entry))
      return *static_cast<sidus::opencl_queue*>(entry.queue);
  }
  capi::refuse(function, problem());
}

sidus::opencl_queue& queue_of_device(int devid, const char* function = __builtin_FUNCTION()) {
  return find_opencl_queue(
      function, [&](const capi::worker_entry& entry) { return entry.devid == devid; },
      [&] { return fmt::format("there is no OpenCL device {}", devid); });
}

cl_command_queue queue_of_node(unsigned node, const char* function = __builtin_FUNCTION()) {
  return find_opencl_queue(
             function, [&](const capi::worker_entry& entry) { return entry.node == node; },
             [&] { return fmt::format("node {} is not an OpenCL device's memory", node); })
      .native();
}

sidus::opencl_queue& local_opencl_queue(const char* function = __builtin_FUNCTION()) {
  const int id = starpu_worker_get_id();
  if (id < 0 || capi::worker_at(id, function).type != STARPU_OPENCL_WORKER)
    capi::refuse(function, "only an OpenCL worker may call this");
  return *static_cast<sidus::opencl_queue*>(capi::worker_at(id, function).queue);
}

/// Starts the copy that `enqueue` makes if the caller wants its event, and otherwise finishes it.
template <class Enqueue>
cl_int run_opencl_copy(cl_command_queue queue, std::size_t bytes, cl_event* event, int* progress,
                       Enqueue enqueue) {
  cl_event done = nullptr;
  cl_int status = bytes != 0 ? enqueue(&done) : clEnqueueMarkerWithWaitList(queue, 0, nullptr, &done);
  if (status != CL_SUCCESS) return status;
  if (progress != nullptr) *progress = event != nullptr ? -EAGAIN : 0;
  if (event != nullptr) {
    *event = done;
    return clFlush(queue);
  }
  status = clWaitForEvents(1, &done);
  clReleaseEvent(done);
  return status;
}

}  // namespace

void starpu_opencl_get_device(int devid, cl_device_id* device) { *device = queue_of_device(devid).device(); }
void starpu_opencl_get_context(int devid, cl_context* context) {
  *context = queue_of_device(devid).context();
}
void starpu_opencl_get_queue(int devid, cl_command_queue* queue) { *queue = queue_of_device(devid).native(); }
void starpu_opencl_get_current_context(cl_context* context) { *context = local_opencl_queue().context(); }
void starpu_opencl_get_current_queue(cl_command_queue* queue) { *queue = local_opencl_queue().native(); }

int starpu_opencl_load_kernel(cl_kernel* kernel, cl_command_queue* queue, starpu_opencl_program* program,
                              const char* name, int devid) {
  *queue = queue_of_device(devid).native();
  if (devid >= STARPU_MAXOPENCLDEVS || program->programs[devid] == nullptr) return CL_INVALID_PROGRAM;
  cl_int status = CL_SUCCESS;
  *kernel = clCreateKernel(program->programs[devid], name, &status);
  return status;
}

int starpu_opencl_release_kernel(cl_kernel kernel) { return clReleaseKernel(kernel); }

int starpu_opencl_set_kernel_args(cl_int* status, cl_kernel* kernel, ...) {
  va_list arguments;
  va_start(arguments, kernel);
  *status = CL_SUCCESS;
  int count = 0;
  // Sizes are read as int, since the closing 0 is one.
  while (const int bytes = va_arg(arguments, int)) {
    *status = clSetKernelArg(*kernel, count, bytes, va_arg(arguments, void*));
    if (*status != CL_SUCCESS) break;
    ++count;
  }
  va_end(arguments);
  return count;
}

// The engine times tasks with events of its own.
int starpu_opencl_collect_stats(cl_event /*event*/) { return 0; }

cl_int starpu_opencl_allocate_memory(int devid, cl_mem* buffer, size_t bytes, cl_mem_flags flags) {
  cl_int status = CL_SUCCESS;
  *buffer = clCreateBuffer(queue_of_device(devid).context(), flags, bytes, nullptr, &status);
  return status;
}

cl_int starpu_opencl_copy_ram_to_opencl(void* from, unsigned /*from_node*/, cl_mem to, unsigned to_node,
                                        size_t bytes, size_t offset, cl_event* event, int* progress) {
  cl_command_queue queue = queue_of_node(to_node);
  return run_opencl_copy(queue, bytes, event, progress, [&](cl_event* done) {
    return clEnqueueWriteBuffer(queue, to, CL_FALSE, offset, bytes, from, 0, nullptr, done);
  });
}

cl_int starpu_opencl_copy_opencl_to_ram(cl_mem from, unsigned from_node, void* to, unsigned /*to_node*/,
                                        size_t bytes, size_t offset, cl_event* event, int* progress) {
  cl_command_queue queue = queue_of_node(from_node);
  return run_opencl_copy(queue, bytes, event, progress, [&](cl_event* done) {
    return clEnqueueReadBuffer(queue, from, CL_FALSE, offset, bytes, to, 0, nullptr, done);
  });
}

cl_int starpu_opencl_copy_opencl_to_opencl(cl_mem from, unsigned from_node, size_t from_offset, cl_mem to,
                                           unsigned to_node, size_t to_offset, size_t bytes, cl_event* event,
                                           int* progress) {
  cl_command_queue queue = queue_of_node(to_node);
  return run_opencl_copy(queue, bytes, event, progress, [&](cl_event* done) {
    if (from_node == to_node)
      return clEnqueueCopyBuffer(queue, from, to, from_offset, to_offset, bytes, 0, nullptr, done);
    // Devices share no context, so the bytes go through the host.
    std::vector<std::byte> staged(bytes);
    const cl_int status = starpu_opencl_copy_opencl_to_ram(from, from_node, staged.data(), STARPU_MAIN_RAM,
                                                           bytes, from_offset, nullptr, nullptr);
    if (status != CL_SUCCESS) return status;
    return clEnqueueWriteBuffer(queue, to, CL_TRUE, to_offset, bytes, staged.data(), 0, nullptr, done);
  });
}

cl_int starpu_opencl_copy_async_sync(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                                     size_t to_offset, unsigned to_node, size_t bytes, cl_event* event) {
  using capi::pointer_from;
  int progress = 0;
  cl_int status = CL_SUCCESS;
  if (starpu_node_get_kind(from_node) == STARPU_CPU_RAM) {
    status = starpu_opencl_copy_ram_to_opencl(pointer_from<void>(from + from_offset), from_node,
                                              pointer_from<_cl_mem>(to), to_node, bytes, to_offset, event,
                                              &progress);
  } else if (starpu_node_get_kind(to_node) == STARPU_CPU_RAM) {
    status = starpu_opencl_copy_opencl_to_ram(pointer_from<_cl_mem>(from), from_node,
                                              pointer_from<void>(to + to_offset), to_node, bytes, from_offset,
                                              event, &progress);
  } else {
    status = starpu_opencl_copy_opencl_to_opencl(pointer_from<_cl_mem>(from), from_node, from_offset,
                                                 pointer_from<_cl_mem>(to), to_node, to_offset, bytes, event,
                                                 &progress);
  }
  if (status != CL_SUCCESS) capi::refuse(__func__, starpu_opencl_error_string(status));
  return progress;
}
