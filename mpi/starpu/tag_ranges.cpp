// The tags that there are, and ranges of them.

#include <fmt/core.h>

#include <limits>

#include "layer.hpp"

namespace sidus::detail::capi {
namespace {

constexpr std::int64_t highest_tag = std::numeric_limits<std::int64_t>::max();

}  // namespace

SIDUS_BEGIN_C_API

int starpu_mpi_comm_get_attr(MPI_Comm /*comm*/, int keyval, void* value, int* flag) {
  // Some programs take the address itself for the limit, and a shared library's is large.
  static std::int64_t limit = highest_tag;
  *flag = keyval == STARPU_MPI_TAG_UB ? 1 : 0;
  if (*flag != 0) *static_cast<std::int64_t**>(value) = &limit;
  return 0;
}

int64_t starpu_mpi_tags_allocate(int64_t count) {
  layer_registry& now = registered();
  if (count <= 0) return -1;
  const std::lock_guard held(submission_lock());
  std::int64_t start = 0;
  for (const auto& [first, last] : now.tag_ranges) {
    if (first - start >= count) break;
    if (highest_tag - last < count) return -1;
    start = last + 1;
  }
  now.tag_ranges.emplace(start, start + (count - 1));
  return start;
}

void starpu_mpi_tags_free(int64_t start) {
  if (start == -1) return;
  const std::lock_guard held(submission_lock());
  if (registered().tag_ranges.erase(start) == 0 && running_layer != nullptr)
    refuse(__func__, fmt::format("no allocated range starts at tag {}", start));
}

SIDUS_END_C_API

}  // namespace sidus::detail::capi
