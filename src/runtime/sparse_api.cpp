// The checks of <sidus/sparse.hpp>.

#include <fmt/core.h>

#include <limits>

#include <sidus/sparse.hpp>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

[[noreturn]] void refuse(const label& name, std::string_view reason) {
  misuse(name.where, fmt::format("cannot create \"{}\": {}", name.text, reason));
}

void check_length(const label& name, std::string_view what, std::size_t found, std::size_t expected) {
  if (found != expected) refuse(name, fmt::format("it has {} {}, but needs {}", found, what, expected));
}

void check_indices(const label& name, std::string_view what, index_array indices, std::size_t limit) {
  for (std::size_t position = 0; position != indices.size; ++position) {
    const long long index = indices.at(indices.address, position);
    if (index < 0 || static_cast<std::size_t>(index) >= limit) {
      refuse(name, fmt::format("its {} index at position {} is {}, but must be at least 0 and less than {}",
                               what, position, index, limit));
    }
  }
}

}  // namespace

std::array<std::size_t, 2> compressed_lengths(const label& name, const block_csr_layout& shape,
                                              std::size_t blocks) {
  const auto [rows, columns, height, width] = shape;
  if (height == 0 || width == 0 || rows % height != 0 || columns % width != 0) {
    refuse(name,
           fmt::format("blocks of {} by {} do not tile its {} by {} elements", height, width, rows, columns));
  }
  std::size_t values = 0;
  if (__builtin_mul_overflow(height, width, &values) || __builtin_mul_overflow(values, blocks, &values) ||
      rows == std::numeric_limits<std::size_t>::max()) {
    refuse(name, "its size in bytes is too large to address");
  }
  return {values, rows / height + 1};
}

void check_compressed(const label& name, const block_csr_layout& shape, std::size_t values,
                      index_array starts, index_array columns) {
  const std::array<std::size_t, 2> lengths = compressed_lengths(name, shape, columns.size);
  check_length(name, "values", values, lengths[0]);
  check_length(name, "row starts", starts.size, lengths[1]);
  long long previous = 0;
  for (std::size_t row = 0; row != starts.size; ++row) {
    const long long start = starts.at(starts.address, row);
    const bool last = row + 1 == starts.size;
    if (start < previous || (row == 0 && start != 0) ||
        (last && static_cast<std::size_t>(start) != columns.size)) {
      refuse(name, fmt::format("its row start {} is {}, but they must rise from 0 to {}", row, start,
                               columns.size));
    }
    previous = start;
  }
  check_indices(name, "column", columns, shape.columns / shape.block_width);
}

void check_coordinates(const label& name, const coo_layout& shape, std::size_t values, index_array rows,
                       index_array columns) {
  check_length(name, "row indices", rows.size, values);
  check_length(name, "column indices", columns.size, values);
  check_indices(name, "row", rows, shape.rows);
  check_indices(name, "column", columns, shape.columns);
}

}  // namespace sidus::detail
