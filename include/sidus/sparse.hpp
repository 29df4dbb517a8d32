#pragma once

// Sparse matrices. Indices count from 0, and are of any integer type.
//
// Each layout can be made over the caller's arrays, whose structure is checked, or with no value and room for
// so many entries. The arrays are the `compound`'s parts, in the order of its view's members. With const
// index arrays, a task that writes the matrix changes only its values.

#include <array>
#include <cstddef>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include <sidus/compound.hpp>
#include <sidus/detail/export.hpp>
#include <sidus/runtime.hpp>

namespace sidus {

/// The entries of row `i` are at positions `row_starts[i]` up to `row_starts[i + 1]`.
template <class Values, class Starts, class Indices = Starts>
struct csr_view {
  std::size_t rows, columns;
  Values values;
  Starts row_starts;
  Indices column_indices;
};

/// CSR over dense column-major blocks of `block_height` by `block_width`. The index arrays count blocks.
template <class Values, class Starts, class Indices = Starts>
struct block_csr_view {
  std::size_t rows, columns, block_height, block_width;
  Values values;
  Starts row_starts;
  Indices column_indices;
};

/// Entries in any order.
template <class Values, class Rows, class Columns = Rows>
struct coo_view {
  std::size_t rows, columns;
  Values values;
  Rows row_indices;
  Columns column_indices;
};

struct csr_layout {
  template <class Values, class Starts, class Indices>
  csr_view<Values, Starts, Indices> operator()(Values values, Starts starts, Indices indices) const {
    return {rows, columns, values, starts, indices};
  }
  std::size_t rows = 0, columns = 0;
};

struct block_csr_layout {
  template <class Values, class Starts, class Indices>
  block_csr_view<Values, Starts, Indices> operator()(Values values, Starts starts, Indices indices) const {
    return {rows, columns, block_height, block_width, values, starts, indices};
  }
  std::size_t rows = 0, columns = 0, block_height = 1, block_width = 1;
};

struct coo_layout {
  template <class Values, class Rows, class Columns>
  coo_view<Values, Rows, Columns> operator()(Values values, Rows in_rows, Columns in_columns) const {
    return {rows, columns, values, in_rows, in_columns};
  }
  std::size_t rows = 0, columns = 0;
};

template <class T, class Index>
using csr_matrix = compound<csr_layout, handle<T>, handle<Index>, handle<Index>>;
template <class T, class Index>
using block_csr_matrix = compound<block_csr_layout, handle<T>, handle<Index>, handle<Index>>;
template <class T, class Index>
using coo_matrix = compound<coo_layout, handle<T>, handle<Index>, handle<Index>>;

namespace detail {

template <class Range>
concept borrowed_array = std::ranges::contiguous_range<Range> && std::ranges::borrowed_range<Range>;

struct index_array {
  template <std::ranges::contiguous_range Range>
  explicit index_array(const Range& indices)
      : address(std::ranges::data(indices)),
        size(std::ranges::size(indices)),
        at([](const void* array, std::size_t position) {
          const auto index = static_cast<const std::ranges::range_value_t<Range>*>(array)[position];
          return static_cast<long long>(index);
        }) {
    static_assert(std::is_integral_v<std::ranges::range_value_t<Range>>,
                  "sidus: sparse indices are integers");
  }

  const void* address;
  std::size_t size;
  long long (*at)(const void* array, std::size_t position);
};

/// Each throws `error` for the first thing that is wrong.
SIDUS_API void check_compressed(const label& name, const block_csr_layout& shape, std::size_t values,
                                index_array starts, index_array columns);
SIDUS_API void check_coordinates(const label& name, const coo_layout& shape, std::size_t values,
                                 index_array rows, index_array columns);
/// The lengths of the values and of the row starts.
SIDUS_API std::array<std::size_t, 2> compressed_lengths(const label& name, const block_csr_layout& shape,
                                                        std::size_t blocks);

/// Each array is a range, or else a length with `Element` as its type.
template <class Element, class Array>
auto sparse_part(runtime& rt, const label& name, const char* suffix, Array&& array) {
  const std::string text = std::string(name.text) + suffix;
  if constexpr (std::is_void_v<Element>) {
    return rt.vector(label(text, name.where), std::forward<Array>(array));
  } else {
    return rt.vector<Element>(label(text, name.where), array);
  }
}

template <class T = void, class Index = void, class Layout, class Values, class Rows, class Columns>
auto make_sparse(runtime& rt, const label& name, Layout layout, Values&& values, Rows&& rows,
                 Columns&& columns) {
  return compound(
      layout, sparse_part<T>(rt, name, ".values", values),
      sparse_part<Index>(rt, name, std::is_same_v<Layout, coo_layout> ? ".row_indices" : ".row_starts", rows),
      sparse_part<Index>(rt, name, ".column_indices", columns));
}

}  // namespace detail

template <detail::borrowed_array Values, detail::borrowed_array Starts, detail::borrowed_array Indices>
[[nodiscard]] auto make_csr(runtime& rt, const label& name, csr_layout shape, Values&& values,
                            Starts&& row_starts, Indices&& column_indices) {
  detail::check_compressed(name, {shape.rows, shape.columns}, std::ranges::size(values),
                           detail::index_array(row_starts), detail::index_array(column_indices));
  return detail::make_sparse(rt, name, shape, values, row_starts, column_indices);
}
template <class T, class Index>
[[nodiscard]] csr_matrix<T, Index> make_csr(runtime& rt, const label& name, csr_layout shape,
                                            std::size_t entries) {
  const auto lengths = detail::compressed_lengths(name, {shape.rows, shape.columns}, entries);
  return detail::make_sparse<T, Index>(rt, name, shape, lengths[0], lengths[1], entries);
}

template <detail::borrowed_array Values, detail::borrowed_array Starts, detail::borrowed_array Indices>
[[nodiscard]] auto make_block_csr(runtime& rt, const label& name, block_csr_layout shape, Values&& values,
                                  Starts&& row_starts, Indices&& column_indices) {
  detail::check_compressed(name, shape, std::ranges::size(values), detail::index_array(row_starts),
                           detail::index_array(column_indices));
  return detail::make_sparse(rt, name, shape, values, row_starts, column_indices);
}
template <class T, class Index>
[[nodiscard]] block_csr_matrix<T, Index> make_block_csr(runtime& rt, const label& name,
                                                        block_csr_layout shape, std::size_t blocks) {
  const auto lengths = detail::compressed_lengths(name, shape, blocks);
  return detail::make_sparse<T, Index>(rt, name, shape, lengths[0], lengths[1], blocks);
}

template <detail::borrowed_array Values, detail::borrowed_array Rows, detail::borrowed_array Columns>
[[nodiscard]] auto make_coo(runtime& rt, const label& name, coo_layout shape, Values&& values,
                            Rows&& row_indices, Columns&& column_indices) {
  detail::check_coordinates(name, shape, std::ranges::size(values), detail::index_array(row_indices),
                            detail::index_array(column_indices));
  return detail::make_sparse(rt, name, shape, values, row_indices, column_indices);
}
template <class T, class Index>
[[nodiscard]] coo_matrix<T, Index> make_coo(runtime& rt, const label& name, coo_layout shape,
                                            std::size_t entries) {
  return detail::make_sparse<T, Index>(rt, name, shape, entries, entries, entries);
}

}  // namespace sidus
