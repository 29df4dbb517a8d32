#pragma once

// What errors, stall reports, traces and placement's models call a C task.

#include <source_location>
#include <string_view>

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {

/// The name that the task was given, or else its codelet's, its model's symbol, or its kernel's name in the
/// program's symbol table. Models go by name, so codelets without one differ, and stay the same between runs.
[[nodiscard]] SIDUS_INTERNAL std::string_view task_name(const char* given, const starpu_codelet* codelet);

/// `nowhere` if the file is null. Its text is remembered by its address.
[[nodiscard]] SIDUS_INTERNAL std::source_location task_site(const char* file, int line);

[[nodiscard]] inline label label_of(const starpu_task& task) {
  return {task_name(task.name, task.cl), task_site(task.file, task.line)};
}

}  // namespace sidus::detail::capi
