#include "memory_budget.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include <fmt/core.h>

namespace examples {

void memory_budget::take(double bytes, std::string_view what) {
  if (bytes > left_bytes_) {
    throw std::runtime_error(fmt::format(
        "{} is too large: it needs more than a rank's share of this machine's memory, which is {:.1f} GiB",
        what, total_bytes_ / 0x1p30));
  }
  left_bytes_ -= bytes;
}

double machine_memory_bytes() {
  double bytes = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (double limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace examples
