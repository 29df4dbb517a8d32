#pragma once

#include <cstddef>
#include <vector>

#include "matrix.hpp"

namespace examples {

/// Whether a file lists both of two mirrored entries, or either one to stand for both.
enum class storage { general, symmetric };

struct file_entry : entry {
  std::size_t line = 0;
};

/// Turns a file's entries into the non-zero entries of the lower triangle, sorted by column and then by row.
/// Entries at one position are summed. Throws a `std::runtime_error` if mirrored entries contradict `kind`.
[[nodiscard]] std::vector<entry> lower_triangle(std::vector<file_entry> listed, storage kind);

}  // namespace examples
