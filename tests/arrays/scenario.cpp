#include "scenario.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <random>

#include "loops.hpp"

namespace sidus::test {
namespace {

template <std::size_t Rank, class Visit>
void for_points(const box<Rank>& within, const Visit& visit) {
  for (std::size_t d = 0; d != Rank; ++d) {
    if (within.first[d] >= within.last[d]) return;
  }
  point<Rank> at = within.first;
  for (std::size_t d = 0; d != Rank;) {
    visit(at);
    for (d = 0; d != Rank && ++at[d] == within.last[d]; ++d) at[d] = within.first[d];
  }
}

/// `corner` is the point of the view's first element.
template <class T, std::size_t Rank>
T& element_at(const view<T, Rank>& tile, const point<Rank>& corner, const point<Rank>& at) {
  std::size_t offset = 0;
  for (std::size_t d = 0; d != Rank; ++d)
    offset += static_cast<std::size_t>(at[d] - corner[d]) * tile.stride(d);
  return tile.data()[offset];
}

/// One rank's run of the program. Every rank draws the same numbers. A replay may wait for the other ranks,
/// so it needs a thread for each.
template <std::size_t Rank>
class scenario {
 public:
  scenario(unsigned seed, const rank_under_test& here, processor copier, bool may_replay)
      : random_(seed), rt_(here.rt), world_(here.world), copier_({copier, 0}) {
    mpi::array_options<word, Rank> options{.ghosts = {.corners = draw(2) == 0, .value = 77}};
    // Of four dimensions, only some have more than one cell, which gives the ranks in between.
    const std::size_t used = 1 + draw(Rank), longest = std::array<std::size_t, 4>{300, 30, 11, 5}[used - 1];
    std::array<bool, Rank> is_used{};
    std::fill_n(is_used.begin(), used, true);
    std::ranges::shuffle(is_used, random_);
    for (std::size_t d = 0; d != Rank; ++d) {
      extents_[d] = is_used[d] ? 1 + draw(draw(4) == 0 ? 3 : longest) : 1;
      tile_[d] = 1 + extents_[d] / 8 + draw(extents_[d] / 2 + 1);
      options.ghosts.width[d] = is_used[d] ? draw(std::array<std::size_t, 4>{20, 6, 3, 2}[used - 1]) : 0;
      options.ghosts.beyond[d] = static_cast<mpi::boundary>(draw(4));
      whole_.last[d] = static_cast<std::ptrdiff_t>(extents_[d]);
      how_.widths[d] = static_cast<std::ptrdiff_t>(options.ghosts.width[d]);
    }
    ghosts_ = options.ghosts;
    how_.corners = ghosts_.corners;
    options.owners = draw_owners();
    arrays_[0] = {world_, "even", extents_, tile_, options};
    arrays_[1] = {world_, "odd", arrays_[0]};
    for (std::size_t which = 0; which != 2; ++which) fill(which);
    world_.submit("salt", write(salt_), [](word& salt) { salt = 0; });

    for (int step = 0; step != 12; ++step) {
      const std::size_t from = draw(2);
      switch (draw(8)) {
        case 0: change_tile(from); break;
        case 1: read_tile_elsewhere(from); break;
        case 2: redistribute(); break;
        case 3: mix_tiles(from); break;
        case 4: may_replay ? replay_mixes(from) : mix(from); break;
        default: mix(from);
      }
    }
    for (std::size_t which = 0; which != 2; ++which) compare(which);
  }

  /// After all the tasks have run.
  void expect_all_checked() const { EXPECT_EQ(checks_left_, 0); }

 private:
  using position = std::array<std::size_t, Rank>;

  std::size_t draw(std::size_t choices) { return random_() % choices; }
  int draw_rank() { return static_cast<int>(draw(static_cast<std::size_t>(world_.size()))); }
  mpi::owners draw_owners() {
    const std::size_t kind = draw(3);
    if (kind != 2) return kind == 0 ? mpi::owners::blocked() : mpi::owners::block_cyclic();
    return mpi::owners::mapped([salt = random_(), ranks = world_.size()](mpi::owners::position at) {
      word mixed = salt;
      for (const std::size_t each : at) mixed = (mixed + each) * 0x9E3779B97F4A7C15U >> 7;
      return static_cast<int>(mixed % static_cast<word>(ranks));
    });
  }
  std::pair<position, box<Rank>> draw_tile() {
    position at{};
    box<Rank> cells{};
    for (std::size_t d = 0; d != Rank; ++d) {
      at[d] = draw(arrays_[0].tiles(d));
      cells.first[d] = static_cast<std::ptrdiff_t>(at[d] * tile_[d]);
      cells.last[d] = static_cast<std::ptrdiff_t>(std::min((at[d] + 1) * tile_[d], extents_[d]));
    }
    return {at, cells};
  }

  [[nodiscard]] std::size_t index_of(const point<Rank>& at) const {
    std::size_t index = 0;
    for (std::size_t d = 0; d != Rank; ++d) index = index * extents_[d] + static_cast<std::size_t>(at[d]);
    return index;
  }
  /// Brings a point inside one step at a time, as the rules are worded.
  [[nodiscard]] word model_at(std::size_t which, point<Rank> at) const {
    for (std::size_t d = 0; d != Rank; ++d) {
      for (const std::ptrdiff_t n = whole_.last[d]; at[d] < 0 || at[d] >= n;) {
        switch (ghosts_.beyond[d]) {
          case mpi::boundary::constant: return ghosts_.value;
          case mpi::boundary::periodic: at[d] += at[d] < 0 ? n : -n; break;
          case mpi::boundary::nearest: at[d] += at[d] < 0 ? 1 : -1; break;
          case mpi::boundary::mirror: at[d] = at[d] < 0 ? -1 - at[d] : 2 * n - 1 - at[d]; break;
        }
      }
    }
    return models_[which][index_of(at)];
  }
  word& mix_in_model(std::size_t from, const point<Rank>& at) {
    return models_[1 - from][index_of(at)] =
               how_.around(at, [&](const point<Rank>& near) { return model_at(from, near); });
  }

  void fill(std::size_t which) {
    for_points(whole_, [&](const point<Rank>& /*at*/) { models_[which].push_back(random_()); });
    const auto values = std::make_shared<std::vector<word>>(models_[which]);
    for_each_tile(world_, "fill", write(arrays_[which]), [&](const box<Rank>& cells, auto to) {
      world_.submit("fill", to, [=, this](view<word, Rank> tile) {
        for_points(cells, [&](const point<Rank>& at) {
          element_at(tile, cells.first, at) = (*values)[index_of(at)];
        });
      });
    });
  }

  void mix_box_in_model(std::size_t from, const box<Rank>& within) {
    for_points(within, [&](const point<Rank>& at) {
      const word mixed = mix_in_model(from, at) += model_salt_;
      model_sum_ += mixed;
      model_census_ = {model_census_.cells + 1, std::max(model_census_.highest, mixed)};
    });
  }

  /// Other work comes between the recording and its replays.
  void replay_mixes(std::size_t from) {
    const std::size_t loops = 1 + draw(2);
    const recording round = world_.record([&] {
      for (std::size_t k = 0; k != loops; ++k)
        mix_cells(world_, whole_, arrays_[1 - (from ^ k)], arrays_[from ^ k], how_, salt_, sum_, census_);
    });
    for (int replay = 0; replay != 2; ++replay) {
      draw(2) == 0 ? change_tile(from) : mix(draw(2));
      const std::size_t rounds = draw(5);
      world_.replay(round, rounds);
      for (std::size_t k = 0; k != rounds * loops; ++k) mix_box_in_model(from ^ k % loops, whole_);
    }
  }

  void mix(std::size_t from) {
    box<Rank> within = whole_;
    for (std::size_t d = 0; d != Rank; ++d) {
      if (draw(8) == 0) within.first[d] = static_cast<std::ptrdiff_t>(draw(extents_[d]));
      if (draw(8) == 0) within.last[d] -= static_cast<std::ptrdiff_t>(draw(extents_[d]));
    }
    if (draw(2) == 0)
      world_.submit("salt", write(salt_), [drawn = model_salt_ = random_()](word& salt) { salt = drawn; });
    mix_cells(world_, within, arrays_[1 - from], arrays_[from], how_, salt_, sum_, census_);
    mix_box_in_model(from, within);
    if (draw(2) == 0) return;
    checks_left_ += sum_.owner() == world_.rank() ? 1 : 0;
    world_.submit(
        "totals", read(sum_), read(census_), mpi::on_owner_of(sum_),
        [this, want = std::pair(model_sum_, model_census_)](const word& sum, const census& counted) {
          EXPECT_EQ(std::pair(sum, counted), want);
          --checks_left_;
        });
  }

  void mix_tiles(std::size_t from) {
    for_each_tile(
        world_, "mix", write(arrays_[1 - from]), read(arrays_[from].with_ghosts()), copier_,
        [&](const box<Rank>& cells, auto to, auto padded) {
          world_.submit(
              "mix tile", to, padded, [cells, how = how_](view<word, Rank> next, view<const word, Rank> u) {
                point<Rank> corner = cells.first;
                for (std::size_t d = 0; d != Rank; ++d) corner[d] -= how.widths[d];
                for_points(cells, [&](const point<Rank>& at) {
                  element_at(next, cells.first, at) =
                      how.around(at, [&](const point<Rank>& near) { return element_at(u, corner, near); });
                });
              });
        });
    for_points(whole_, [&](const point<Rank>& at) { mix_in_model(from, at); });
  }

  /// Unless a copy of it may be about, only the tile's owner hears of the change.
  void change_tile(std::size_t which) {
    const auto [at, cells] = draw_tile();
    for_points(cells, [&](const point<Rank>& each) { ++models_[which][index_of(each)]; });
    if (!has_copies_ && arrays_[which].owner(at) != world_.rank()) return;
    world_.submit("change", read_write(arrays_[which].tile(at)), [within = cells](view<word, Rank> tile) {
      for_points(within, [&](const point<Rank>& each) { ++element_at(tile, within.first, each); });
    });
  }

  void read_tile_elsewhere(std::size_t which) {
    has_copies_ = true;
    const auto [at, cells] = draw_tile();
    const int reader = draw_rank();
    checks_left_ += reader == world_.rank() ? 1 : 0;
    world_.submit("look", read(arrays_[which].tile(at)), mpi::on_rank(reader), checker(which, cells));
  }

  void redistribute() {
    const mpi::owners owners = draw_owners();
    for (auto& each : arrays_) each.redistribute(owners);
  }

  void compare(std::size_t which) {
    for_each_tile(world_, "compare", read(arrays_[which]), [&](const box<Rank>& cells, auto tile) {
      ++checks_left_;
      world_.submit("compare", tile, checker(which, cells));
    });
  }

  auto checker(std::size_t which, const box<Rank>& cells) {
    std::vector<word> expected;
    for_points(cells, [&](const point<Rank>& at) { expected.push_back(model_at(which, at)); });
    return [this, cells, expected](view<const word, Rank> tile) {
      std::vector<word> found;
      for_points(cells, [&](const point<Rank>& at) { found.push_back(element_at(tile, cells.first, at)); });
      EXPECT_EQ(found, expected);
      --checks_left_;
    };
  }

  std::mt19937_64 random_;
  runtime& rt_;
  mpi::cluster& world_;
  on_worker copier_;
  mpi::per_dimension<std::size_t, Rank> extents_ = 1, tile_ = 1;
  mpi::ghost_cells<word, Rank> ghosts_;
  box<Rank> whole_{};
  mixer<Rank> how_{};
  std::array<mpi::array<word, Rank>, 2> arrays_;
  mpi::distributed<word, 0> salt_ = world_.distribute(rt_.value<word>("salt"), draw_rank());
  mpi::distributed<word, 0> sum_ = world_.distribute(rt_.value<word>("sum"), draw_rank());
  mpi::distributed<census, 0> census_ = world_.distribute(rt_.value<census>("census"), draw_rank());
  bool has_copies_ = false;

  std::array<std::vector<word>, 2> models_;
  word model_salt_ = 0, model_sum_ = 0;
  census model_census_;
  std::atomic<int> checks_left_{0};
};

template <std::size_t Rank>
void run_in_rank(unsigned seed, std::span<const rank_under_test> ranks, const std::function<void()>& finish,
                 processor copier) {
  std::list<scenario<Rank>> runs;
  for (const rank_under_test& each : ranks) runs.emplace_back(seed, each, copier, ranks.size() == 1);
  finish();
  for (const scenario<Rank>& each : runs) each.expect_all_checked();
}

}  // namespace

void run_scenario(unsigned seed, std::span<const rank_under_test> ranks, const std::function<void()>& finish,
                  processor copier) {
  SCOPED_TRACE(testing::Message() << "scenario " << seed);
  (seed % 5 == 0 ? run_in_rank<1> : run_in_rank<4>)(seed, ranks, finish, copier);
}

}  // namespace sidus::test
