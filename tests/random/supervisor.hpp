#pragma once

// Runs programs in other processes, so that a crash or a hang can be shrunk like a wrong value.

#include <chrono>
#include <string>

#include "random/program.hpp"

namespace sidus::test {

struct campaign {
  /// A shell command that runs programs itself, given `first=`, `count=`, `steps=` and `repeat=`.
  std::string command;
  program_kind kind;
  unsigned first;
  unsigned count;
  std::chrono::seconds time_to_shrink;
};

/// Returns whether all passed. If not, prints the smallest failing program that it found.
[[nodiscard]] bool supervise(const campaign& wanted);

}  // namespace sidus::test
