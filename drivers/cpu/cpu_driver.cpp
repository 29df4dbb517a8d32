// The host's cores and memory. CPU bodies are synchronous, so workers call them without a stream.

#include <cstdlib>

#include "driver/driver.hpp"

namespace sidus::detail {
namespace {

class cpu_device final : public device {
 public:
  cpu_device() : device({.kind = processor::cpu, .name = "CPU", .on_host = true}) {}

  void* allocate(std::size_t bytes) noexcept override {
    void* memory = nullptr;
    return posix_memalign(&memory, 64, bytes) == 0 ? memory : nullptr;
  }
  void free(void* buffer) noexcept override { std::free(buffer); }
};

}  // namespace

void discover_cpu(const settings& /*wanted*/, discovery& found) {
  found.devices.push_back(std::make_unique<cpu_device>());
}

}  // namespace sidus::detail
