// Any batch is either refused with `error`, or comes apart into records that lie inside it and name only
// ranks that exist.

#include <cstdlib>
#include <string>

#include "transport/records.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sidus::detail;
  constexpr int ranks = 5;
  try {
    for (std::span batch = std::as_bytes(std::span(data, size)); !batch.empty();) {
      const std::size_t before = batch.size();
      const parsed_record found = take_record(batch, ranks);
      const std::string name(found.name);
      const std::vector<std::byte> payload(found.payload.begin(), found.payload.end());
      if (before - batch.size() !=
          sizeof(record) + found.onward.size() * sizeof(hop) + name.size() + payload.size())
        std::abort();
      for (const hop& each : found.onward) {
        if (each.rank < 0 || each.rank >= ranks) std::abort();
      }
    }
  } catch (const sidus::error&) {
    return 0;
  }
  return 0;
}
