#include "opencl_stream.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <deque>

#include "opencl_kernels.hpp"

namespace sidus::detail {
namespace {

cl_event as_event(event recorded) { return static_cast<cl_event>(recorded); }

/// Throws if it has failed.
bool has_ended(cl_event command) {
  cl_int state = CL_QUEUED;
  check(clGetEventInfo(command, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr),
        "clGetEventInfo");
  if (state > CL_COMPLETE) return false;
  check(state, "a kernel or a copy");
  return true;
}

std::array<std::size_t, 3> origin_at(std::size_t offset, std::size_t pitch) {
  return {offset % pitch, offset / pitch, 0};
}

/// NVIDIA's OpenCL refuses a rectangle unless its last row has a whole pitch inside the buffer.
bool has_whole_pitches(cl_mem buffer, std::size_t offset, std::size_t pitch, std::size_t rows) {
  std::size_t bytes = 0;
  check(clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof bytes, &bytes, nullptr), "clGetMemObjectInfo");
  return offset + rows * pitch <= bytes;
}

std::string name_of(cl_kernel kernel) {
  return query_text([&](std::size_t capacity, void* buffer, std::size_t* size) {
    return clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, capacity, buffer, size);
  });
}

class opencl_stream final : public stream, public opencl_queue {
 public:
  opencl_stream(cl_context shared_context, cl_device_id id, program_cache& programs)
      : context_(shared_context), device_(id), programs_(programs) {
    cl_int status = CL_SUCCESS;
    queue_.reset(clCreateCommandQueue(context_, device_, CL_QUEUE_PROFILING_ENABLE, &status));
    check(status, "clCreateCommandQueue");
  }

  void upload(const copy_region& region) override {
    copy_rows(region, clEnqueueWriteBuffer, clEnqueueWriteBufferRect);
  }
  void download(const copy_region& region) override {
    copy_rows(region, clEnqueueReadBuffer, clEnqueueReadBufferRect);
  }
  void copy_on_device(const buffer_copy& region) override {
    auto* to = static_cast<cl_mem>(region.to.buffer);
    auto* from = static_cast<cl_mem>(region.from.buffer);
    const auto wraps = [&](const auto& side) {
      return side.offset % side.pitch + region.row_bytes > side.pitch;
    };
    // Within one buffer, OpenCL refuses rectangles of different pitches.
    std::size_t in_rectangle =
        region.rows <= 1 || to == from || wraps(region.to) || wraps(region.from) ? 0 : region.rows;
    if (in_rectangle != 0 && !(has_whole_pitches(to, region.to.offset, region.to.pitch, region.rows) &&
                               has_whole_pitches(from, region.from.offset, region.from.pitch, region.rows)))
      --in_rectangle;
    for (std::size_t row = in_rectangle; row != region.rows; ++row) {
      check(command(clEnqueueCopyBuffer, from, to, region.from.offset + row * region.from.pitch,
                    region.to.offset + row * region.to.pitch, region.row_bytes),
            "a copy");
    }
    if (in_rectangle == 0) return;
    const std::array<std::size_t, 3> size{region.row_bytes, in_rectangle, 1};
    check(command(clEnqueueCopyBufferRect, from, to, origin_at(region.from.offset, region.from.pitch).data(),
                  origin_at(region.to.offset, region.to.pitch).data(), size.data(), region.from.pitch,
                  std::size_t{0}, region.to.pitch, std::size_t{0}),
          "a strided copy");
  }
  void fill(void* buffer, std::span<const std::byte> pattern, std::size_t count) override {
    // OpenCL's own call takes only such patterns, but needs no program to be built.
    if (!std::has_single_bit(pattern.size())) return launch_fill(*this, buffer, pattern, count);
    check(command(clEnqueueFillBuffer, static_cast<cl_mem>(buffer), pattern.data(), pattern.size(),
                  std::size_t{0}, count * pattern.size()),
          "clEnqueueFillBuffer");
  }
  void combine(arithmetic how, void* into, void* from, std::size_t count) override {
    launch_combine(*this, how, into, from, count);
  }
  void* body_queue() override { return static_cast<opencl_queue*>(this); }

  event record(bool /*timed*/) override {
    cl_event marker = nullptr;
    check(clEnqueueMarkerWithWaitList(native(), 0, nullptr, &marker), "clEnqueueMarker");
    opencl_owner<cl_event, clReleaseEvent> recorded(marker);
    check(clFlush(native()), "clFlush");
    return recorded.release();
  }

  void wait(event other) override {
    cl_event awaited = as_event(other);
    // On PoCL, a barrier for an event that has already failed never ends. It may fail between these calls.
    has_ended(awaited);
    cl_event barrier = nullptr;
    check(clEnqueueBarrierWithWaitList(native(), 1, &awaited, &barrier), "clEnqueueBarrier");
    // PoCL aborts when a command fails whose event nobody holds.
    doubtful_barrier_.reset(barrier);
    has_ended(awaited);
    commands_.push_back(std::move(doubtful_barrier_));
  }

  bool finished(event recorded) override {
    cl_event marker = as_event(recorded);
    if (!has_ended(marker)) return false;
    while (!commands_.empty() && has_ended(commands_.front().get())) commands_.pop_front();
    check(clWaitForEvents(1, &marker), "clWaitForEvents");  // Reading the state does not synchronise memory.
    return true;
  }

  std::chrono::nanoseconds between(event start, event end) override {
    const auto end_time = [](event recorded) {
      cl_ulong time = 0;
      clGetEventProfilingInfo(as_event(recorded), CL_PROFILING_COMMAND_END, sizeof time, &time, nullptr);
      return static_cast<std::int64_t>(time);
    };
    return std::chrono::nanoseconds(end_time(end) - end_time(start));
  }

  void recycle(event recorded, bool /*timed*/) noexcept override { clReleaseEvent(as_event(recorded)); }
  void drain() noexcept override {
    if (doubtful_barrier_ == nullptr) return void(clFinish(native()));
    for (const auto& earlier : commands_) {
      cl_event command = earlier.get();
      clWaitForEvents(1, &command);
    }
  }

  cl_command_queue native() override { return queue_.get(); }
  cl_context context() override { return context_; }
  cl_device_id device() override { return device_; }

 private:
  /// Enqueues a command and keeps its event, since a marker need not show that an earlier command has failed.
  template <class Enqueue, class... Arguments>
  cl_int command(Enqueue enqueue_call, Arguments... arguments) {
    cl_event started = nullptr;
    const cl_int status = enqueue_call(native(), arguments..., 0, nullptr, &started);
    if (status == CL_SUCCESS) commands_.emplace_back(started);
    return status;
  }

  template <class Linear, class Rectangular>
  void copy_rows(const copy_region& region, Linear linear, Rectangular rectangular) {
    auto* buffer = static_cast<cl_mem>(region.buffer);
    std::size_t rows = region.rows;
    if (rows == 1 || !has_whole_pitches(buffer, region.buffer_offset, region.buffer_pitch, rows)) {
      --rows;
      check(command(linear, buffer, cl_bool{CL_FALSE}, region.buffer_offset + rows * region.buffer_pitch,
                    region.row_bytes, region.host + rows * region.host_pitch),
            "a copy");
    }
    if (rows == 0) return;
    const std::array<std::size_t, 3> buffer_origin = origin_at(region.buffer_offset, region.buffer_pitch);
    const std::array<std::size_t, 3> host_origin{};
    const std::array<std::size_t, 3> size{region.row_bytes, rows, 1};
    check(
        command(rectangular, buffer, cl_bool{CL_FALSE}, buffer_origin.data(), host_origin.data(), size.data(),
                region.buffer_pitch, std::size_t{0}, region.host_pitch, std::size_t{0}, region.host),
        "a strided copy");
  }

  cl_kernel find_kernel(const std::shared_ptr<const opencl_source>& source, std::string_view name) override {
    return programs_.kernel(source, name);
  }

  void enqueue(cl_kernel code, const opencl_range& range,
               std::span<const opencl_argument> arguments) override {
    // A kernel object remembers its arguments, so one that is left out would silently be another task's.
    cl_uint expected = 0;
    clGetKernelInfo(code, CL_KERNEL_NUM_ARGS, sizeof expected, &expected, nullptr);
    if (expected != arguments.size()) {
      throw error(fmt::format("kernel \"{}\" takes {} arguments, but was given {}", name_of(code), expected,
                              arguments.size()));
    }
    for (cl_uint index = 0; index != expected; ++index) {
      const opencl_argument& given = arguments[index];
      const cl_int status = given.value != nullptr
                                ? clSetKernelArg(code, index, given.bytes, given.value)
                                : clSetKernelArg(code, index, sizeof(cl_mem), &given.buffer);
      if (status != CL_SUCCESS) {
        throw error(fmt::format("argument {} of kernel \"{}\" does not fit ({})", index, name_of(code),
                                describe_status(status, "clSetKernelArg")));
      }
    }
    if (std::count(range.global.begin(), range.global.begin() + range.dimensions, 0) != 0) return;
    const cl_int status = command(clEnqueueNDRangeKernel, code, range.dimensions, nullptr,
                                  range.global.data(), range.local[0] != 0 ? range.local.data() : nullptr);
    if (status != CL_SUCCESS) {
      throw error(fmt::format("kernel \"{}\" did not launch ({})", name_of(code),
                              describe_status(status, "clEnqueueNDRangeKernel")));
    }
  }

  cl_context context_;
  cl_device_id device_;
  program_cache& programs_;
  opencl_owner<cl_command_queue, clReleaseCommandQueue> queue_;
  /// Those not yet seen to have ended, oldest first.
  std::deque<opencl_owner<cl_event, clReleaseEvent>> commands_;
  /// The last command, if it waits for one that has failed.
  opencl_owner<cl_event, clReleaseEvent> doubtful_barrier_;
};

}  // namespace

std::unique_ptr<stream> open_opencl_stream(cl_context context, cl_device_id device, program_cache& programs) {
  return std::make_unique<opencl_stream>(context, device, programs);
}

}  // namespace sidus::detail
