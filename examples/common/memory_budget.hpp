#pragma once

#include <string_view>

namespace examples {

/// The memory that one rank may plan to use. Asking it before allocating turns a problem that is too large
/// into a message. Bytes are counted in floating point, which no product of sizes overflows.
class memory_budget {
 public:
  explicit memory_budget(double bytes) : total_bytes_(bytes), left_bytes_(bytes) {}

  /// Sets `bytes` aside, or throws a `std::runtime_error` that says that `what` is too large.
  void take(double bytes, std::string_view what);
  void give_back(double bytes) { left_bytes_ += bytes; }

 private:
  double total_bytes_;
  double left_bytes_;
};

/// The machine's physical memory, or its container's limit if that is lower.
[[nodiscard]] double machine_memory_bytes();

}  // namespace examples
