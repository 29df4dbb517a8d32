#include "base/call_site.hpp"

#include <bit>

namespace sidus::detail {
namespace {

/// A source_location points to one of these, in the layout that the compiler's built-in function fixes.
struct site_record {
  const char* file;
  const char* function;
  unsigned line;
  unsigned column;
};

}  // namespace

std::source_location make_call_site(std::string_view file, unsigned line) {
  auto* const name = new char[file.size() + 1]();
  file.copy(name, file.size());
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the caller keeps it for good.
  return std::bit_cast<std::source_location>(new site_record{name, "", line, 0});
}

}  // namespace sidus::detail
