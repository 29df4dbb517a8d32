#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace examples::cholesky {

/// The command line. Unless `help` is set, exactly one of `file`, `laplacian` and `dense` is.
struct options {
  std::optional<std::string> help;
  std::optional<std::string> file;
  std::optional<std::size_t> laplacian;
  std::optional<std::size_t> dense;
  std::optional<std::size_t> tile;
  /// "cpu", "gpu" or empty.
  std::string only;
};

/// Prints nothing. Throws a `std::runtime_error` for a bad command line.
[[nodiscard]] options parse_options(int argc, const char* const* argv);

}  // namespace examples::cholesky
