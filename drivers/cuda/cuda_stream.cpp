#include "cuda_stream.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <mutex>
#include <vector>

#include <sidus/cuda.hpp>

#include "cuda_calls.hpp"
#include "cuda_graph.hpp"
#include "cuda_kernels.hpp"
#include "math_libraries.hpp"

namespace sidus::detail {
namespace {

using stream_owner = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;

stream_owner create_stream() {
  cudaStream_t created = nullptr;
  check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "cudaStreamCreate");
  return {created, &cudaStreamDestroy};
}

cudaEvent_t native(event recorded) { return static_cast<cudaEvent_t>(recorded); }

class cuda_stream final : public stream {
 public:
  ~cuda_stream() override {
    for (const std::vector<cudaEvent_t>& events : spare_events_) {
      for (cudaEvent_t spare : events) cudaEventDestroy(spare);
    }
  }

  void upload(const copy_region& region) override {
    copy_rows({on_device(region), on_host(region), region.row_bytes, region.rows}, cudaMemcpyHostToDevice);
  }
  void download(const copy_region& region) override {
    copy_rows({on_host(region), on_device(region), region.row_bytes, region.rows}, cudaMemcpyDeviceToHost);
  }
  void copy_on_device(const buffer_copy& region) override { copy_rows(region, cudaMemcpyDefault); }
  void copy_boxes(std::span<const box_copy> boxes) override {
    check(launch_copy_boxes(stream_.get(), boxes), "a copy between views");
  }
  void fill(void* buffer, std::span<const std::byte> pattern, std::size_t count) override {
    check(launch_fill(stream_.get(), buffer, pattern, count), "the start of a reduction");
  }
  void combine(arithmetic how, void* into, void* from, std::size_t count) override {
    check(launch_combine(stream_.get(), how, into, from, count), "a fold");
  }
  std::unique_ptr<captured_work> capture(const std::function<bool()>& enqueue) override {
    return capture_graph(stream_.get(), enqueue);
  }
  void* body_queue() override { return static_cast<cuda_queue*>(&queue_); }

  event record(bool timed) override {
    const std::lock_guard held(spare_lock_);
    std::vector<cudaEvent_t>& spare = spare_events_[timed ? 1 : 0];
    if (spare.empty()) {
      cudaEvent_t created = nullptr;
      check(cudaEventCreateWithFlags(&created, timed ? cudaEventDefault : cudaEventDisableTiming),
            "cudaEventCreate");
      spare.push_back(created);
    }
    cudaEvent_t recorded = spare.back();
    check(cudaEventRecord(recorded, stream_.get()), "cudaEventRecord");
    spare.pop_back();
    return recorded;
  }

  void wait(event other) override {
    check(cudaStreamWaitEvent(stream_.get(), native(other)), "cudaStreamWaitEvent");
  }

  void fence() override {
    const context_calls& calls = context_calls::all();
    void* context = nullptr;
    const event so_far = record(false);
    // CUDA refuses while any stream is being captured.
    if (calls.get(&context) != 0 || calls.wait_event(context, native(so_far)) != 0) drain();
    recycle(so_far, false);
  }

  bool finished(event recorded) override {
    const cudaError_t status = cudaEventQuery(native(recorded));
    if (status == cudaErrorNotReady) return false;
    check(status, "a kernel or a copy");
    return true;
  }

  std::chrono::nanoseconds between(event start, event end) override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, native(start), native(end)), "cudaEventElapsedTime");
    return std::chrono::nanoseconds(static_cast<std::int64_t>(1e6 * milliseconds));
  }

  void recycle(event recorded, bool timed) noexcept override {
    const std::lock_guard held(spare_lock_);
    spare_events_[timed ? 1 : 0].push_back(native(recorded));
  }
  void drain() noexcept override { cudaStreamSynchronize(stream_.get()); }

 private:
  class queue final : public cuda_queue {
   public:
    explicit queue(cudaStream_t native_stream) : stream_(native_stream), handles_(native_stream) {}
    CUstream_st* stream() override { return stream_; }
    cublasContext* cublas() override { return handles_.cublas(); }
    cusolverDnContext* cusolver() override { return handles_.cusolver(); }

   private:
    cudaStream_t stream_;
    math_handles handles_;
  };

  static buffer_copy::side on_device(const copy_region& region) {
    return {region.buffer, region.buffer_offset, region.buffer_pitch};
  }
  static buffer_copy::side on_host(const copy_region& region) { return {region.host, 0, region.host_pitch}; }

  void copy_rows(const buffer_copy& region, cudaMemcpyKind direction) {
    constexpr std::size_t pitch_limit = std::numeric_limits<int>::max();
    const auto ends_before = [&](const std::byte* start, std::size_t pitch, const std::byte* other) {
      return std::less_equal<>()(start + (region.rows - 1) * pitch + region.row_bytes, other);
    };
    std::byte* const to = static_cast<std::byte*>(region.to.buffer) + region.to.offset;
    const std::byte* const from = static_cast<std::byte*>(region.from.buffer) + region.from.offset;
    // CUDA does not let the two areas of one copy overlap, as they do when their rows are interleaved.
    const bool are_apart = ends_before(to, region.to.pitch, from) || ends_before(from, region.from.pitch, to);
    if (region.rows > 1 && are_apart && std::max(region.to.pitch, region.from.pitch) <= pitch_limit) {
      return check(cudaMemcpy2DAsync(to, region.to.pitch, from, region.from.pitch, region.row_bytes,
                                     region.rows, direction, stream_.get()),
                   "cudaMemcpy2DAsync");
    }
    for (std::size_t row = 0; row != region.rows; ++row) {
      check(cudaMemcpyAsync(to + row * region.to.pitch, from + row * region.from.pitch, region.row_bytes,
                            direction, stream_.get()),
            "cudaMemcpyAsync");
    }
  }

  stream_owner stream_ = create_stream();
  queue queue_{stream_.get()};
  std::mutex spare_lock_;
  std::array<std::vector<cudaEvent_t>, 2> spare_events_;
};

}  // namespace

std::unique_ptr<stream> open_cuda_stream() { return std::make_unique<cuda_stream>(); }

}  // namespace sidus::detail
