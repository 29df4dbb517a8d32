#include "loops.hpp"

#include <functional>
#include <limits>

namespace sidus::test {

struct merge_census {
  SIDUS_ANYWHERE census operator()(const census& a, const census& b) const {
    return {a.cells + b.cells, a.highest > b.highest ? a.highest : b.highest};
  }
};

template <std::size_t Rank>
struct mix_one {
  SIDUS_ANYWHERE void operator()(auto i, auto next, auto u, auto salt, word& sum, census& counted) const {
    sum += next(i) = how.around(i, u) + *salt;
    counted = merge_census{}(counted, {1, next(i)});
  }
  mixer<Rank> how;
};

template <std::size_t Rank>
void mix_cells(mpi::cluster& world, const box<Rank>& within, const mpi::array<word, Rank>& next,
               const mpi::array<word, Rank>& u, const mixer<Rank>& how, const mpi::distributed<word, 0>& salt,
               const mpi::distributed<word, 0>& sum, const mpi::distributed<census, 0>& counted) {
  sidus::for_each(world, "mix", within, read_write(next), read(u.with_ghosts()), read(salt),
                  reduce(sum, 0, std::plus{}), reduce(counted, {}, merge_census{}), mix_one<Rank>{how});
}

#define INSTANTIATE(Rank)                                                                     \
  template void mix_cells(mpi::cluster&, const box<Rank>&, const mpi::array<word, Rank>&,     \
                          const mpi::array<word, Rank>&, const mixer<Rank>&,                  \
                          const mpi::distributed<word, 0>&, const mpi::distributed<word, 0>&, \
                          const mpi::distributed<census, 0>&)
INSTANTIATE(1);
INSTANTIATE(4);

void add_and_multiply(runtime& rt, const handle<double, 0>& a, const handle<double>& x,
                      const handle<double>& y, const handle<double, 0>& dot, const on_worker& place) {
  sidus::for_each(
      rt, "axpy", read(a), read(x), read_write(y), reduce(dot, 0, std::plus{}), place,
      [] SIDUS_ANYWHERE(point<1> i, cells<const double, 0> factor, cells<const double> from, cells<double> to,
                        double& sum) { sum += from(i) * (to(i) += *factor * from(i)); });
}

void filter(runtime& rt, const handle<float, 2>& to, const handle<float, 2>& from,
            const handle<float>& by_column, const handle<float, 0>& least, const on_worker& place) {
  const box<2> inside{
      {1, 1}, {static_cast<std::ptrdiff_t>(to.extent(0)) - 1, static_cast<std::ptrdiff_t>(to.extent(1)) - 1}};
  sidus::for_each(rt, "filter", inside, read_write(to), read(from), read(by_column),
                  reduce(least, std::numeric_limits<float>::max(), std::ranges::min), place,
                  [] SIDUS_ANYWHERE(point<2> i, cells<float, 2> out, cells<const float, 2> in,
                                    cells<const float> added, float& low) {
                    out(i) = in(i, -1, 0) + 2 * in(i[0], i[1] + 1) + added(i[1]);
                    low = out(i) < low ? out(i) : low;
                  });
}

}  // namespace sidus::test
