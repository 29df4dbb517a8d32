#pragma once

// How much of each memory this rank may use.

#include <cstddef>
#include <memory>

#include "data/pager.hpp"
#include "driver/driver.hpp"

namespace sidus::detail {

/// The machine's memory, or its container's if that is less, divided among the ranks on it.
[[nodiscard]] std::size_t host_memory_share();

[[nodiscard]] memory_budget host_budget(const settings& wanted);
/// For device `index` of its kind, which `sharers` ranks use.
[[nodiscard]] memory_budget device_budget(const settings& wanted, const device_info& about, std::size_t index,
                                          int sharers);

/// Null without a `disk_directory`. Throws `error` if no file can be made there.
[[nodiscard]] std::unique_ptr<pager> start_paging(const settings& wanted, host_memory& memory,
                                                  failure_log& failures);

}  // namespace sidus::detail
