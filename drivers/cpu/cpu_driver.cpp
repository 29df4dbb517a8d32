// The host's cores and memory. CPU bodies are synchronous, so workers call them without a stream.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#include "driver/driver.hpp"

namespace sidus::detail {
namespace {

/// A sweep through a large buffer in small pages keeps missing the TLB.
constexpr std::size_t least_bytes_in_huge_pages = std::size_t{4} << 20;

class cpu_device final : public device {
 public:
  cpu_device() : device({.kind = processor::cpu, .name = "CPU", .on_host = true}) {}

  void* allocate(std::size_t bytes) noexcept override {
    void* memory = nullptr;
    if (posix_memalign(&memory, 64, bytes) != 0) return nullptr;
    if (bytes >= least_bytes_in_huge_pages) {
      const std::size_t into_page =
          reinterpret_cast<std::uintptr_t>(memory) % static_cast<std::size_t>(getpagesize());
      madvise(static_cast<char*>(memory) - into_page, bytes + into_page,
              MADV_HUGEPAGE);  // It is only a hint.
    }
    return memory;
  }
  void free(void* buffer) noexcept override { std::free(buffer); }
};

}  // namespace

void discover_cpu(const settings& /*wanted*/, discovery& found) {
  found.devices.push_back(std::make_unique<cpu_device>());
}

}  // namespace sidus::detail
