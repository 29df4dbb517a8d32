#pragma once

// The tests' loops. They are apart so that nvcc can compile them, and they then run on a GPU if there is one.

#include <cstdint>

#include <sidus/mpi/array.hpp>

namespace sidus::test {

using word = std::uint64_t;

/// Mixes every cell within reach, each with a weight of its own.
template <std::size_t Rank>
struct mixer {
  template <class Cells>
  SIDUS_ANYWHERE word around(const point<Rank>& centre, const Cells& u) const {
    word sum = 0;
    point<Rank> offset{};
    for (std::size_t d = 0; d != Rank; ++d) offset[d] = -widths[d];
    for (std::size_t d = 0; d != Rank;) {
      point<Rank> at = centre;
      int moves = 0;
      for (std::size_t k = 0; k != Rank; ++k) {
        at[k] += offset[k];
        moves += offset[k] != 0 ? 1 : 0;
      }
      if (corners || moves <= 1) sum = sum * 1'000'003 + u(at);
      for (d = 0; d != Rank && ++offset[d] > widths[d]; ++d) offset[d] = -widths[d];
    }
    return sum ^ sum >> 31;
  }

  point<Rank> widths;
  bool corners;
};

/// Two totals in one, which no driver can fold by itself.
struct census {
  word cells = 0;
  word highest = 0;
  friend bool operator==(const census&, const census&) = default;
};

/// Sets the cells of `next` within a box to the mix of `u` and `salt`, and adds them to both totals.
template <std::size_t Rank>
void mix_cells(mpi::cluster& world, const box<Rank>& within, const mpi::array<word, Rank>& next,
               const mpi::array<word, Rank>& u, const mixer<Rank>& how, const mpi::distributed<word, 0>& salt,
               const mpi::distributed<word, 0>& sum, const mpi::distributed<census, 0>& counted);

/// `y += a * x`, and `dot` gains the product of `x` and the new `y`.
void add_and_multiply(runtime& rt, const handle<double, 0>& a, const handle<double>& x,
                      const handle<double>& y, const handle<double, 0>& dot, const on_worker& place);
/// Inside its border, `to(i, j)` becomes `from(i - 1, j) + 2 * from(i, j + 1) + by_column(j)`.
void filter(runtime& rt, const handle<float, 2>& to, const handle<float, 2>& from,
            const handle<float>& by_column, const handle<float, 0>& least, const on_worker& place);

}  // namespace sidus::test
