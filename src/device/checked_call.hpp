#pragma once

// A device's part of the checking mode. Each body is waited for, so whatever goes wrong has one task to
// blame.

#include <exception>
#include <functional>
#include <span>

#include "device/residency.hpp"
#include "driver/driver.hpp"

namespace sidus::detail {

/// Calls a task's body, waits for its work, and compares its data before and after. Returns what is wrong
/// with the task, or null. A `device_fault` is thrown on, with the task's name.
[[nodiscard]] std::exception_ptr call_checked(node& task, const residency& replicas, stream& queue,
                                              const std::function<void()>& call_body);

/// Does that for all the tasks of a batch, around the one call of their body. Gives `report` each task that
/// has failed its check, and why.
void call_checked(std::span<node* const> tasks, const residency& replicas, stream& queue,
                  const std::function<void()>& call_body,
                  const std::function<void(node&, const std::exception_ptr&)>& report);

}  // namespace sidus::detail
