#pragma once

// Runs a program on Sidus beside its model.

#include <cstdint>
#include <map>
#include <string>

#include "random/faults.hpp"
#include "random/program.hpp"

namespace sidus::test {

/// How often each thing that the programs are meant to cause has happened.
using coverage = std::map<std::string, std::uint64_t>;

/// At the first difference, prints it and ends the process, since the other ranks may be waiting.
void run_trial(const program& whole, int rank, fault_plan& faults, coverage& seen);

}  // namespace sidus::test
