// Finds OpenCL devices, and gives out their memory.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "identity.hpp"
#include "opencl_calls.hpp"
#include "opencl_stream.hpp"
#include "program_cache.hpp"

namespace sidus::detail {
namespace {

/// PoCL installs signal handlers as it starts, under which a division by zero in the program passes silently.
class signal_handlers_kept {
 public:
  signal_handlers_kept() {
    for (int number = 1; number != standard_signals; ++number) sigaction(number, nullptr, &saved_[number]);
  }
  ~signal_handlers_kept() {
    for (int number = 1; number != standard_signals; ++number) {
      struct sigaction now {};
      sigaction(number, nullptr, &now);
      if (now.sa_handler != saved_[number].sa_handler) sigaction(number, &saved_[number], nullptr);
    }
  }
  signal_handlers_kept(const signal_handlers_kept&) = delete;
  signal_handlers_kept& operator=(const signal_handlers_kept&) = delete;

 private:
  static constexpr int standard_signals = 32;
  struct sigaction saved_[standard_signals]{};
};

template <class Value>
std::optional<Value> property(cl_device_id device, cl_device_info name) {
  Value value{};
  if (clGetDeviceInfo(device, name, sizeof value, &value, nullptr) != CL_SUCCESS) return std::nullopt;
  return value;
}

std::string text_property(cl_device_id device, cl_device_info name) {
  return query_text([&](std::size_t capacity, void* buffer, std::size_t* size) {
    return clGetDeviceInfo(device, name, capacity, buffer, size);
  });
}

device_info describe(cl_device_id device) {
  device_info info{
      .kind = processor::opencl,
      .name = fmt::format("OpenCL device \"{}\"", text_property(device, CL_DEVICE_NAME)),
      .flat_memory = false,
      .on_host = (property<cl_device_type>(device, CL_DEVICE_TYPE).value_or(0) & CL_DEVICE_TYPE_CPU) != 0,
      .product = text_property(device, CL_DEVICE_NAME),
      .memory_bytes = property<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE).value_or(0),
      .largest_buffer = property<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE).value_or(0)};
  if (info.on_host) return info;
  if (const auto uuid = property<std::array<std::byte, CL_UUID_SIZE_KHR>>(device, CL_DEVICE_UUID_KHR)) {
    info.identities.push_back(uuid_identity(*uuid));
  }
  if (const auto bus = property<cl_device_pci_bus_info_khr>(device, CL_DEVICE_PCI_BUS_INFO_KHR)) {
    info.identities.push_back(pci_identity(bus->pci_domain, bus->pci_bus, bus->pci_device));
  }
  return info;
}

class opencl_device final : public accelerator {
 public:
  explicit opencl_device(cl_device_id id) : accelerator(describe(id)), id_(id) {}

  void start() override {
    const signal_handlers_kept kept;
    cl_int status = CL_SUCCESS;
    context_.reset(clCreateContext(nullptr, 1, &id_, nullptr, nullptr, &status));
    check(status, "clCreateContext");
    mapping_queue_.reset(clCreateCommandQueue(context_.get(), id_, 0, &status));
    check(status, "clCreateCommandQueue");
    programs_ = std::make_unique<program_cache>(context_.get(), id_);
  }
  std::unique_ptr<stream> open_stream() override {
    return open_opencl_stream(context_.get(), id_, *programs_);
  }

  void* allocate(std::size_t bytes) noexcept override {
    // A driver may put off allocating until a kernel needs the buffer, which is too late to evict and try
    // again.
    const std::lock_guard held(lock_);
    if (bytes > info.memory_bytes - allocated_) return nullptr;
    buffer_owner buffer(clCreateBuffer(context_.get(), CL_MEM_READ_WRITE, bytes, nullptr, nullptr));
    if (!buffer || (!info.on_host && !touch(buffer.get()))) return nullptr;
    allocated_ += bytes;
    return buffer.release();
  }
  void free(void* buffer) noexcept override {
    std::size_t bytes = 0;
    clGetMemObjectInfo(static_cast<cl_mem>(buffer), CL_MEM_SIZE, sizeof bytes, &bytes, nullptr);
    clReleaseMemObject(static_cast<cl_mem>(buffer));
    const std::lock_guard held(lock_);
    allocated_ -= bytes;
  }

  /// OpenCL has pinned memory only as the mapping of a buffer.
  void* allocate_pinned(std::size_t bytes) noexcept override {
    buffer_owner buffer(
        clCreateBuffer(context_.get(), CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, nullptr, nullptr));
    void* memory =
        buffer ? clEnqueueMapBuffer(mapping_queue_.get(), buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                    0, bytes, 0, nullptr, nullptr, nullptr)
               : nullptr;
    const std::lock_guard held(lock_);
    if (memory != nullptr)
      mappings_.emplace(static_cast<std::byte*>(memory), mapping{std::move(buffer), bytes});
    return memory;
  }
  void free_pinned(void* memory) noexcept override {
    const std::lock_guard held(lock_);
    const auto ended = mappings_.extract(static_cast<std::byte*>(memory));
    clEnqueueUnmapMemObject(mapping_queue_.get(), ended.mapped().buffer.get(), memory, 0, nullptr, nullptr);
    clFinish(mapping_queue_.get());
  }

  bool copies_directly(const void* memory, std::size_t bytes) override {
    if (info.on_host) return true;
    const auto* first = static_cast<const std::byte*>(memory);
    const std::lock_guard held(lock_);
    const auto found = mappings_.lower_bound(first);
    return found != mappings_.end() && std::less_equal{}(first + bytes, found->first + found->second.bytes);
  }

 private:
  using buffer_owner = opencl_owner<cl_mem, clReleaseMemObject>;
  struct mapping {
    buffer_owner buffer;
    std::size_t bytes;
  };

  bool touch(cl_mem buffer) {
    const cl_uint zero = 0;
    return clEnqueueWriteBuffer(mapping_queue_.get(), buffer, CL_TRUE, 0, sizeof zero, &zero, 0, nullptr,
                                nullptr) == CL_SUCCESS;
  }

  cl_device_id id_;
  opencl_owner<cl_context, clReleaseContext> context_;
  opencl_owner<cl_command_queue, clReleaseCommandQueue> mapping_queue_;
  std::unique_ptr<program_cache> programs_;

  std::mutex lock_;
  std::size_t allocated_ = 0;
  std::map<const std::byte*, mapping, std::greater<>> mappings_;
};

/// Runs one of OpenCL's queries for a list: `query(capacity, buffer, &count)`. Empty if it fails.
template <class Item, class Query>
std::vector<Item> query_list(Query query) {
  cl_uint count = 0;
  if (query(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Item> items(count);
  if (count != 0) query(count, items.data(), nullptr);
  return items;
}

void discover(discovery& found) {
  const signal_handlers_kept kept;
  const std::vector<cl_platform_id> platforms = query_list<cl_platform_id>(clGetPlatformIDs);
  found.reason =
      platforms.empty() ? "no driver: no OpenCL platform is installed" : "no device: OpenCL sees none";
  for (cl_platform_id platform : platforms) {
    const auto devices =
        query_list<cl_device_id>([&](cl_uint capacity, cl_device_id* buffer, cl_uint* count) {
          return clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, capacity, buffer, count);
        });
    for (cl_device_id id : devices) found.devices.push_back(std::make_unique<opencl_device>(id));
  }
  std::ranges::stable_sort(found.devices, {}, [](const auto& each) { return each->info.on_host; });
}

}  // namespace
}  // namespace sidus::detail

extern "C" [[gnu::visibility("default")]] void sidus_driver_7(const sidus::settings& /*wanted*/,
                                                              sidus::detail::discovery& found) {
  sidus::detail::discover(found);
}
