// Any text is either refused, or gives records that come back unchanged from their own text.

#include <cstdint>
#include <cstdlib>

#include "placement/records.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sidus::detail;
  records found;
  if (parse_records({reinterpret_cast<const char*>(data), size}, found) != reading::good) return 0;
  records again;
  if (parse_records(print_records(found), again) != reading::good || again != found) std::abort();
  return 0;
}
