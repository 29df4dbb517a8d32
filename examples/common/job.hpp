#pragma once

// The start and the end of an example that runs on every rank of MPI_COMM_WORLD.

#include <array>
#include <functional>
#include <string>

#include <sidus/mpi.hpp>

#include "command_line.hpp"

namespace examples {

struct job {
  sidus::runtime& rt;
  sidus::mpi::cluster& world;
  sidus::processor kind;
  std::string device_name;

  /// The rows and columns of the squarest grid that uses every rank.
  [[nodiscard]] std::array<int, 2> grid() const;
};

/// Parses the options, which may set `device`, and calls `work` on a cluster whose ranks have that device.
/// Returns the exit status. The help, a bad option, a `shared_failure` or a `task_error` is printed once.
[[nodiscard]] int run_job(command_line& line, int argc, const char* const* argv, const std::string& device,
                          const std::function<void(const job&)>& work);

}  // namespace examples
