// Copies between memory nodes: of bytes, of descriptors, and of handles.

#include <array>
#include <cstring>
#include <utility>

#include <fmt/format.h>
#include <sidus/cuda.hpp>

#include "starpu/data/disks.hpp"
#include "starpu/data/handle.hpp"
#include "starpu/data/memory.hpp"
#include "starpu/data/subsystems.hpp"

namespace sidus::detail::capi {
namespace {

/// Each device's idle streams for copies that the engine did not begin. Any thread may want one.
struct spare_streams {
  std::mutex lock;
  std::array<std::vector<std::unique_ptr<stream>>, STARPU_MAXNODES> on_node;
};
spare_streams* spares = nullptr;

/// Without a stream of the caller's, this returns once the work is over.
void in_stream(unsigned node, stream* line, const std::function<void(stream&)>& enqueue) {
  if (line != nullptr) return enqueue(*line);
  if (spares == nullptr) refuse("starpu_interface_copy", "the runtime is shutting down");
  std::vector<std::unique_ptr<stream>>& idle = spares->on_node[node];
  std::unique_ptr<stream> spare;
  if (const std::lock_guard held(spares->lock); !idle.empty()) {
    spare = std::move(idle.back());
    idle.pop_back();
  }
  device_of(node).while_current([&] {
    if (!spare) spare = device_of(node).open_stream();
    enqueue(*spare);
    spare->drain();
  });
  const std::lock_guard held(spares->lock);
  idle.push_back(std::move(spare));
}

struct place {
  std::uintptr_t buffer;
  std::size_t offset;
  unsigned node;

  [[nodiscard]] void* handle() const { return reinterpret_cast<void*>(buffer); }
  [[nodiscard]] std::byte* address() const { return static_cast<std::byte*>(handle()) + offset; }
  [[nodiscard]] place after(std::size_t bytes) const { return {buffer, offset + bytes, node}; }
};

struct repeat {
  std::size_t count;
  std::size_t from_step;
  std::size_t to_step;
};

void copy_run(stream* line, place from, place to, std::size_t bytes) {
  if (from.node == STARPU_MAIN_RAM && to.node == STARPU_MAIN_RAM) {
    std::memmove(to.address(), from.address(), bytes);
  } else if (line == nullptr && (running->is_device(from.node) || running->is_device(to.node))) {
    std::vector<std::byte> between(bytes);
    const auto staged = reinterpret_cast<std::uintptr_t>(between.data());
    starpu_interface_copy(from.buffer, from.offset, from.node, staged, 0, STARPU_MAIN_RAM, bytes, nullptr);
    starpu_interface_copy(staged, 0, STARPU_MAIN_RAM, to.buffer, to.offset, to.node, bytes, nullptr);
  } else if (line == nullptr) {
    copy_with_disk(from.buffer, from.offset, from.node, to.buffer, to.offset, to.node, bytes);
  } else if (from.node == STARPU_MAIN_RAM) {
    line->upload({to.handle(), to.offset, from.address(), bytes, 1, bytes});
  } else if (to.node == STARPU_MAIN_RAM) {
    line->download({from.handle(), from.offset, to.address(), bytes, 1, bytes});
  } else if (from.node == to.node) {
    line->copy_on_device({{to.handle(), to.offset, bytes}, {from.handle(), from.offset, bytes}, bytes});
  } else {
    std::vector<std::byte> between(bytes);
    line->drain();
    in_stream(from.node, nullptr, [&](stream& source) {
      source.download({from.handle(), from.offset, between.data(), bytes, 1, bytes});
    });
    line->upload({to.handle(), to.offset, between.data(), bytes, 1, bytes});
    line->drain();
  }
}

/// The outermost repeat comes last.
void copy_nested(stream* line, place from, place to, std::size_t bytes, std::span<const repeat> repeats) {
  if (repeats.empty()) return copy_run(line, from, to, bytes);
  const repeat outer = repeats.back();
  const bool is_plane =
      repeats.size() == 1 && line != nullptr && outer.from_step >= bytes && outer.to_step >= bytes;
  if (is_plane && from.node == STARPU_MAIN_RAM && to.node != STARPU_MAIN_RAM)
    return line->upload(
        {to.handle(), to.offset, from.address(), bytes, outer.count, outer.from_step, outer.to_step});
  if (is_plane && to.node == STARPU_MAIN_RAM && from.node != STARPU_MAIN_RAM)
    return line->download(
        {from.handle(), from.offset, to.address(), bytes, outer.count, outer.to_step, outer.from_step});
  if (is_plane && from.node == to.node) {
    return line->copy_on_device({{to.handle(), to.offset, outer.to_step},
                                 {from.handle(), from.offset, outer.from_step},
                                 bytes,
                                 outer.count});
  }
  for (std::size_t index = 0; index != outer.count; ++index)
    copy_nested(line, from.after(index * outer.from_step), to.after(index * outer.to_step), bytes,
                repeats.first(repeats.size() - 1));
}

int copy_bytes(place from, place to, std::size_t bytes, std::span<const repeat> repeats, void* async_data) {
  constexpr const char* function = "starpu_interface_copy";
  if (bytes == 0 || std::ranges::count(repeats, std::size_t{0}, &repeat::count) != 0) return 0;
  for (; !repeats.empty(); repeats = repeats.subspan(1)) {
    const repeat& inner = repeats.front();
    if (inner.count != 1 && (inner.from_step != bytes || inner.to_step != bytes)) break;
    bytes *= inner.count;
  }
  const auto is_disk = [](unsigned node) {
    return node != STARPU_MAIN_RAM && !checked_node(node, function).is_device(node);
  };
  const bool with_disk = is_disk(from.node) || is_disk(to.node);
  const unsigned device = with_disk ? STARPU_MAIN_RAM : to.node != STARPU_MAIN_RAM ? to.node : from.node;
  guarded(
      [&] {
        if (device == STARPU_MAIN_RAM) return copy_nested(nullptr, from, to, bytes, repeats);
        in_stream(device, static_cast<stream*>(async_data),
                  [&](stream& line) { copy_nested(&line, from, to, bytes, repeats); });
      },
      function);
  return device != STARPU_MAIN_RAM && async_data != nullptr ? -EAGAIN : 0;
}

/// Of three methods, the one for a copy in this direction.
template <class Method>
Method towards(unsigned from_node, unsigned to_node, Method upload, Method download, Method across) {
  return from_node == STARPU_MAIN_RAM ? upload : to_node == STARPU_MAIN_RAM ? download : across;
}

/// Returns false if the layout has no method for it.
bool copy_on_device(const starpu_data_copy_methods& methods, void* from, unsigned from_node, void* to,
                    unsigned to_node, stream& line) {
  const bool is_cuda =
      device_of(to_node != STARPU_MAIN_RAM ? to_node : from_node).info.kind == processor::cuda;
  const auto in_order = towards(from_node, to_node, methods.ram_to_cuda_async, methods.cuda_to_ram_async,
                                methods.cuda_to_cuda_async);
  const auto blocking =
      is_cuda ? towards(from_node, to_node, methods.ram_to_cuda, methods.cuda_to_ram, methods.cuda_to_cuda)
              : towards(from_node, to_node, methods.ram_to_opencl, methods.opencl_to_ram,
                        methods.opencl_to_opencl);
  if (is_cuda && in_order != nullptr) {
    in_order(from, from_node, to, to_node, static_cast<cuda_queue*>(line.body_queue())->stream());
    return true;
  }
#ifdef STARPU_USE_OPENCL
  if (const auto with_event = towards(from_node, to_node, methods.ram_to_opencl_async,
                                      methods.opencl_to_ram_async, methods.opencl_to_opencl_async);
      !is_cuda && with_event != nullptr) {
    // It uses another queue.
    line.drain();
    cl_event done = nullptr;
    with_event(from, from_node, to, to_node, &done);
    if (done != nullptr && (clWaitForEvents(1, &done) != CL_SUCCESS || clReleaseEvent(done) != CL_SUCCESS))
      throw error("a layout's own OpenCL copy failed");
    return true;
  }
#endif
  if (blocking != nullptr) {
    line.drain();
    blocking(from, from_node, to, to_node);
  } else if (methods.any_to_any != nullptr) {
    methods.any_to_any(from, from_node, to, to_node, &line);
  }
  return blocking != nullptr || methods.any_to_any != nullptr;
}

[[noreturn]] void refuse_copy(const starpu_data_interface_ops& ops, unsigned from_node, unsigned to_node) {
  fatal(located_on_rank(
      fmt::format("the layout \"{}\" has no method to copy from memory node {} to {}; give it any_to_any",
                  ops.name != nullptr ? ops.name : "", from_node, to_node)));
}

/// Returns false if the layout has no method for it.
bool copy_by_method(const starpu_data_copy_methods* methods, void* from, unsigned from_node, void* to,
                    unsigned to_node, stream* line) {
  if (methods == nullptr) return false;
  if (const unsigned device = to_node != STARPU_MAIN_RAM ? to_node : from_node; device != STARPU_MAIN_RAM) {
    bool copied = false;
    in_stream(device, line, [&](stream& chosen) {
      copied = copy_on_device(*methods, from, from_node, to, to_node, chosen);
    });
    return copied;
  }
  if (methods->ram_to_ram != nullptr) {
    methods->ram_to_ram(from, from_node, to, to_node);
  } else if (methods->any_to_any != nullptr) {
    methods->any_to_any(from, from_node, to, to_node, nullptr);
  }
  return methods->ram_to_ram != nullptr || methods->any_to_any != nullptr;
}

void copy_kernel(void** /*buffers*/, void* /*argument*/) {
  const worker_entry& me = worker_at(starpu_worker_get_id());
  const starpu_task& task = *starpu_task_get_current();
  if (!copy_contents(*task.handles[0], *task.handles[1], me.line))
    refuse_copy(*task.handles[1]->ops, me.node, me.node);
}

constexpr starpu_codelet describe_copy_codelet() {
  starpu_codelet codelet{};
  codelet.cpu_funcs[0] = codelet.cuda_funcs[0] = codelet.opencl_funcs[0] = &copy_kernel;
  codelet.cuda_flags[0] = STARPU_CUDA_ASYNC;
  codelet.opencl_flags[0] = STARPU_OPENCL_ASYNC;
  codelet.nbuffers = 2;
  codelet.modes[0] = STARPU_W;
  codelet.modes[1] = STARPU_R;
  codelet.name = "starpu_data_cpy";
  return codelet;
}
constinit starpu_codelet copy_codelet = describe_copy_codelet();

std::int32_t where_copies_run(const starpu_data_copy_methods& methods) {
  const bool anywhere = methods.any_to_any != nullptr;
  return static_cast<std::int32_t>(
      STARPU_CPU |
      (anywhere || methods.cuda_to_cuda != nullptr || methods.cuda_to_cuda_async != nullptr ? STARPU_CUDA
                                                                                            : 0) |
      (anywhere || methods.opencl_to_opencl != nullptr || methods.opencl_to_opencl_async != nullptr
           ? STARPU_OPENCL
           : 0));
}

}  // namespace

void start_copies(session& /*now*/) { spares = new spare_streams; }

void stop_copies(session& now) {
  // Handles may still be on their way home.
  now.runtime->waits().for_tasks();
  for (unsigned node = 1; node <= now.runtime->workers().device_count(); ++node) {
    if (!spares->on_node[node].empty()) device_of(node).while_current([&] { spares->on_node[node].clear(); });
  }
  delete std::exchange(spares, nullptr);
}

void copy_descriptors(const starpu_data_interface_ops& ops, void* from, unsigned from_node, void* to,
                      unsigned to_node, stream* line) {
  if (!copy_by_method(ops.copy_methods, from, from_node, to, to_node, line))
    refuse_copy(ops, from_node, to_node);
}

bool copy_contents(handle_state& to, handle_state& from, stream* line) {
  const unsigned node = starpu_worker_get_local_memory_node();
  if (copy_by_method(from.ops->copy_methods, from.descriptor(node), node, to.descriptor(node), node, line))
    return true;
  const auto can_pack = [](const data& target) { return target.interface->can_pack(target); };
  if (node != STARPU_MAIN_RAM || !can_pack(*from.target) || !can_pack(*to.target)) return false;
  guarded([&] { from.target->interface->copy_on_host(*from.target, *to.target); }, "starpu_data_cpy");
  return true;
}

}  // namespace sidus::detail::capi

using namespace sidus::detail::capi;

int starpu_interface_copy(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                          size_t to_offset, unsigned to_node, size_t bytes, void* async_data) {
  return copy_bytes({from, from_offset, from_node}, {to, to_offset, to_node}, bytes, {}, async_data);
}

int starpu_interface_copy2d(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                            size_t to_offset, unsigned to_node, size_t block_bytes, size_t blocks,
                            size_t from_ld, size_t to_ld, void* async_data) {
  const repeat repeats[] = {{blocks, from_ld, to_ld}};
  return copy_bytes({from, from_offset, from_node}, {to, to_offset, to_node}, block_bytes, repeats,
                    async_data);
}

int starpu_interface_copy3d(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                            size_t to_offset, unsigned to_node, size_t block_bytes, size_t blocks1,
                            size_t from_ld1, size_t to_ld1, size_t blocks2, size_t from_ld2, size_t to_ld2,
                            void* async_data) {
  const repeat repeats[] = {{blocks1, from_ld1, to_ld1}, {blocks2, from_ld2, to_ld2}};
  return copy_bytes({from, from_offset, from_node}, {to, to_offset, to_node}, block_bytes, repeats,
                    async_data);
}

int starpu_interface_copy4d(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                            size_t to_offset, unsigned to_node, size_t block_bytes, size_t blocks1,
                            size_t from_ld1, size_t to_ld1, size_t blocks2, size_t from_ld2, size_t to_ld2,
                            size_t blocks3, size_t from_ld3, size_t to_ld3, void* async_data) {
  const repeat repeats[] = {
      {blocks1, from_ld1, to_ld1}, {blocks2, from_ld2, to_ld2}, {blocks3, from_ld3, to_ld3}};
  return copy_bytes({from, from_offset, from_node}, {to, to_offset, to_node}, block_bytes, repeats,
                    async_data);
}

int starpu_interface_copynd(uintptr_t from, size_t from_offset, unsigned from_node, uintptr_t to,
                            size_t to_offset, unsigned to_node, size_t elemsize, size_t ndim, uint32_t* nn,
                            uint32_t* from_ldn, uint32_t* to_ldn, void* async_data) {
  std::vector<repeat> repeats;
  for (std::size_t d = 0; d != ndim; ++d)
    repeats.push_back({nn[d], from_ldn[d] * elemsize, to_ldn[d] * elemsize});
  return copy_bytes({from, from_offset, from_node}, {to, to_offset, to_node}, elemsize, repeats, async_data);
}

uintptr_t starpu_interface_map(uintptr_t from, size_t from_offset, unsigned from_node, unsigned to_node,
                               size_t /*bytes*/, int* status) {
  *status = from_node == to_node ? 0 : -EIO;
  return from_node == to_node ? from + from_offset : 0;
}

int starpu_interface_unmap(uintptr_t /*from*/, size_t /*from_offset*/, unsigned from_node, uintptr_t /*to*/,
                           unsigned to_node, size_t /*bytes*/) {
  return from_node == to_node ? 0 : -EIO;
}

int starpu_interface_update_map(uintptr_t /*from*/, size_t /*from_offset*/, unsigned from_node,
                                uintptr_t /*to*/, size_t /*to_offset*/, unsigned to_node, size_t /*bytes*/) {
  return from_node == to_node ? 0 : -EIO;
}

// The engine counts the copies that it asks for.
void starpu_interface_data_copy(unsigned /*from_node*/, unsigned /*to_node*/, size_t /*bytes*/) {}
void starpu_interface_start_driver_copy_async(unsigned /*from_node*/, unsigned /*to_node*/, double* start) {
  *start = starpu_timing_now();
}
void starpu_interface_end_driver_copy_async(unsigned /*from_node*/, unsigned /*to_node*/, double /*start*/) {}

int starpu_data_cpy_priority(starpu_data_handle_t to, starpu_data_handle_t from, int asynchronous,
                             void (*callback)(void*), void* argument, int priority) {
  const starpu_data_interface_ops& ops = *checked(from).ops;
  if (checked(to).ops->interfaceid != ops.interfaceid)
    refuse("starpu_data_cpy", "the two handles have different layouts");
  if (to == from) {
    if (callback != nullptr) callback(argument);
    return 0;
  }
  starpu_task* task = starpu_task_create();
  task->cl = &copy_codelet;
  task->where = ops.copy_methods != nullptr ? where_copies_run(*ops.copy_methods)
                                            : static_cast<std::int32_t>(STARPU_CPU);
  task->handles[0] = to;
  task->handles[1] = from;
  task->callback_func = callback;
  task->callback_arg = argument;
  task->priority = priority;
  task->synchronous = asynchronous == 0 ? 1 : 0;
  const int status = starpu_task_submit(task);
  if (status != 0) starpu_task_destroy(task);
  return status;
}

int starpu_data_cpy(starpu_data_handle_t to, starpu_data_handle_t from, int asynchronous,
                    void (*callback)(void*), void* argument) {
  return starpu_data_cpy_priority(to, from, asynchronous, callback, argument, 0);
}
