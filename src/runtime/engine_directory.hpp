#pragma once

// The runtimes of this process that have started and not stopped. Thread-safe.

#include <cstdint>
#include <memory>

#include "machine/binding.hpp"

namespace sidus::detail {

class engine;

/// The claim on the runtime's cores lasts as long as the entry.
void list_engine(const std::shared_ptr<engine>& started, std::unique_ptr<core_claim> cores);
void unlist_engine(std::uint64_t serial);
/// Null unless it is listed. Throws `error` in a child that was forked from its process.
[[nodiscard]] std::shared_ptr<engine> find_engine(std::uint64_t serial);
/// Keeps one whose threads cannot be stopped until the process ends.
void abandon_engine(std::shared_ptr<engine> stuck);

/// Warns of each misspelt setting in the environment, once in the process.
void warn_of_unknown_variables();

}  // namespace sidus::detail
