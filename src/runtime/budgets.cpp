#include "runtime/budgets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <system_error>

#include "driver/device_kinds.hpp"
#include "machine/control_groups.hpp"
#include "machine/topology.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

}  // namespace

std::size_t host_memory_share() {
  return std::min(physical_memory_bytes(), control_group_limits().memory_bytes.value_or(no_limit)) /
         static_cast<std::size_t>(launcher_share().ranks);
}

memory_budget host_budget(const settings& wanted) {
  if (wanted.host_memory) return {*wanted.host_memory, *wanted.host_memory};
  // The rest is for the program's own memory, and the system's.
  return {host_memory_share() / 4 * 3, no_limit};
}

memory_budget device_budget(const settings& wanted, const device_info& about, std::size_t index,
                            int sharers) {
  if (const auto& given = wanted.*about_kind(about.kind).memory) {
    const std::size_t bytes = std::min((*given)[std::min(index, given->size() - 1)], about.memory_bytes);
    return {bytes, bytes};
  }
  // The rest is for contexts, code and the libraries' workspaces.
  return {about.memory_bytes / 10 * 9 / static_cast<std::size_t>(sharers), about.memory_bytes};
}

std::unique_ptr<pager> start_paging(const settings& wanted, host_memory& memory, failure_log& failures) {
  if (!wanted.disk_directory) return nullptr;
  try {
    return std::make_unique<pager>(memory, failures, open_disk(*wanted.disk_directory),
                                   *wanted.disk_directory, wanted.disk_space.value_or(no_limit));
  } catch (const std::system_error& problem) {
    throw error(fmt::format("cannot make a file in disk_directory, \"{}\": {}", *wanted.disk_directory,
                            problem.what()));
  }
}

}  // namespace sidus::detail
