#include "opencl_kernels.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

namespace sidus::detail {
namespace {

constexpr const char* fill_source = R"(
typedef struct { uchar bytes[PATTERN_BYTES]; } pattern;
kernel void fill(global uchar* buffer, pattern repeated, uint length) {
  for (uint i = 0; i != length; ++i) buffer[get_global_id(0) * length + i] = repeated.bytes[i];
})";

constexpr const char* combine_source = R"(
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define COMBINE(name, result) \
  kernel void name(global T* into, global const T* from) { \
    const T left = into[get_global_id(0)], right = from[get_global_id(0)]; \
    into[get_global_id(0)] = result; \
  }
COMBINE(sum, left + right)
COMBINE(product, left * right)
COMBINE(minimum, right < left ? right : left)
COMBINE(maximum, left < right ? right : left)
)";

// In the order of the enumerations of `arithmetic`.
constexpr std::array function_names{"sum", "product", "minimum", "maximum"};
constexpr std::array number_names{"char",   "short", "int",   "long",  "uchar",
                                  "ushort", "uint",  "ulong", "float", "double"};

/// They are never destroyed, since a runtime may outlive other static objects.
struct own_programs {
  static const own_programs& all() {
    static const own_programs& made = *new own_programs;
    return made;
  }

  own_programs() {
    for (const char* name : number_names)
      combine.push_back(opencl_program::from_string(combine_source, fmt::format("-DT={}", name)));
  }

  opencl_program fill =
      opencl_program::from_string(fill_source, fmt::format("-DPATTERN_BYTES={}", most_pattern_bytes));
  std::vector<opencl_program> combine;
};

opencl_view<std::byte, 0> view_of(void* buffer) { return opencl_view<std::byte, 0>({buffer}); }

}  // namespace

void launch_fill(opencl_queue& queue, void* buffer, std::span<const std::byte> pattern, std::size_t count) {
  std::array<std::byte, most_pattern_bytes> repeated{};
  std::ranges::copy(pattern, repeated.begin());
  queue.launch(own_programs::all().fill, "fill", count, view_of(buffer), repeated,
               static_cast<std::uint32_t>(pattern.size()));
}

void launch_combine(opencl_queue& queue, arithmetic how, void* into, void* from, std::size_t count) {
  queue.launch(own_programs::all().combine[static_cast<std::size_t>(how.type)],
               function_names[static_cast<std::size_t>(how.what)], count, view_of(into), view_of(from));
}

}  // namespace sidus::detail
