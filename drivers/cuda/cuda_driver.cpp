// Finds CUDA devices, and gives out their memory. The CUDA runtime is linked in statically, so this module
// loads where there is neither a driver nor a toolkit.

#include "cuda_calls.hpp"
#include "cuda_sharing.hpp"
#include "cuda_stream.hpp"
#include "identity.hpp"

namespace sidus::detail {
namespace {

/// Makes a device current for a scope, then puts back what an application's thread had. It goes through the
/// driver's contexts, because asking the runtime to restore a device would start that device.
class current_device {
 public:
  explicit current_device(int ordinal) {
    if (context_calls::all().get != nullptr) context_calls::all().get(&before_);
    cudaSetDevice(ordinal);
    cudaThreadExchangeStreamCaptureMode(&capture_mode_);
  }
  ~current_device() {
    cudaThreadExchangeStreamCaptureMode(&capture_mode_);
    if (context_calls::all().set != nullptr) context_calls::all().set(before_);
  }
  current_device(const current_device&) = delete;
  current_device& operator=(const current_device&) = delete;

 private:
  void* before_ = nullptr;
  /// Lets the thread allocate while a body captures a graph.
  cudaStreamCaptureMode capture_mode_ = cudaStreamCaptureModeRelaxed;
};

class cuda_device final : public accelerator {
 public:
  cuda_device(device_info about, int ordinal) : accelerator(std::move(about)), ordinal_(ordinal) {}

  void start() override {
    check(cudaSetDevice(ordinal_), "cudaSetDevice");
    // Otherwise a body that captures a graph would forbid the device's other threads to poll or allocate.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    check(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
  }
  std::unique_ptr<stream> open_stream() override { return open_cuda_stream(); }
  void while_current(const std::function<void()>& function) override {
    const current_device scope(ordinal_);
    function();
  }
  bool connect(accelerator& peer) override {
    const int other = static_cast<cuda_device&>(peer).ordinal_;
    int possible = 0;
    if (cudaDeviceCanAccessPeer(&possible, ordinal_, other) != cudaSuccess || possible == 0) return false;
    const current_device scope(ordinal_);
    const cudaError_t status = cudaDeviceEnablePeerAccess(other, 0);
    return status == cudaSuccess || status == cudaErrorPeerAccessAlreadyEnabled;
  }

  void* allocate(std::size_t bytes) noexcept override {
    const current_device scope(ordinal_);
    void* buffer = nullptr;
    return cudaMalloc(&buffer, bytes) == cudaSuccess ? buffer : nullptr;
  }
  void free(void* buffer) noexcept override {
    const current_device scope(ordinal_);
    cudaFree(buffer);
  }

  std::unique_ptr<shared_buffer> allocate_shared(std::size_t bytes) override {
    return allocate_shared_cuda_buffer(ordinal_, bytes);
  }
  std::unique_ptr<shared_buffer> map_shared(const shared_buffer_key& key) override {
    return map_shared_cuda_buffer(key);
  }

  void* allocate_pinned(std::size_t bytes) noexcept override {
    const current_device scope(ordinal_);
    void* memory = nullptr;
    return cudaHostAlloc(&memory, bytes, cudaHostAllocPortable) == cudaSuccess ? memory : nullptr;
  }
  void free_pinned(void* memory) noexcept override {
    const current_device scope(ordinal_);
    cudaFreeHost(memory);
  }

  bool pin(void* memory, std::size_t bytes) noexcept override {
    const current_device scope(ordinal_);
    return cudaHostRegister(memory, bytes, cudaHostRegisterPortable) == cudaSuccess;
  }

  void unpin(void* memory) noexcept override {
    const current_device scope(ordinal_);
    cudaHostUnregister(memory);
  }

  bool copies_directly(const void* memory, std::size_t bytes) override {
    return is_pinned(memory) && is_pinned(static_cast<const std::byte*>(memory) + bytes - 1);
  }

  bool holds(const void* address) override {
    const current_device scope(ordinal_);
    cudaPointerAttributes found{};
    return cudaPointerGetAttributes(&found, address) == cudaSuccess &&
           (found.type == cudaMemoryTypeManaged ||
            (found.type == cudaMemoryTypeDevice && found.device == ordinal_));
  }

  bool has_reached(event recorded) override {
    const current_device scope(ordinal_);
    const cudaError_t status = cudaEventQuery(static_cast<cudaEvent_t>(recorded));
    if (status == cudaErrorNotReady) return false;
    check(status, "cudaEventQuery");
    return true;
  }

 private:
  static bool is_pinned(const void* address) {
    cudaPointerAttributes found{};
    return cudaPointerGetAttributes(&found, address) == cudaSuccess && found.type == cudaMemoryTypeHost;
  }

  int ordinal_;
};

void discover(discovery& found) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    found.reason = fmt::format("no driver: there is no NVIDIA driver for CUDA {}", CUDART_VERSION / 1000);
    return;
  }
  found.reason =
      fmt::format("no device: {}", status == cudaSuccess ? "CUDA sees none" : cudaGetErrorString(status));
  for (int ordinal = 0; ordinal < count && status == cudaSuccess; ++ordinal) {
    cudaDeviceProp about{};
    if (cudaGetDeviceProperties(&about, ordinal) != cudaSuccess) continue;
    device_info info{.kind = processor::cuda,
                     .name = fmt::format("CUDA device {} ({})", ordinal, about.name),
                     .product = about.name,
                     .memory_bytes = about.totalGlobalMem,
                     .ordinal = ordinal,
                     .has_fences = true,
                     .has_graphs = true};
    info.identities = {
        uuid_identity(std::as_bytes(std::span(about.uuid.bytes))),
        pci_identity(static_cast<unsigned>(about.pciDomainID), static_cast<unsigned>(about.pciBusID),
                     static_cast<unsigned>(about.pciDeviceID))};
    found.devices.push_back(std::make_unique<cuda_device>(std::move(info), ordinal));
  }
}

}  // namespace
}  // namespace sidus::detail

extern "C" [[gnu::visibility("default")]] void sidus_driver_7(const sidus::settings& /*wanted*/,
                                                              sidus::detail::discovery& found) {
  sidus::detail::discover(found);
}
