// Arrays: access on one rank, and rebalancing.

#include <array>

#include <sidus/mpi/array.hpp>

#include "balance/hours.hpp"
#include "mpi/fixture.hpp"

namespace sidus::test {
namespace {

class WholeArrays : public in_cluster {
 protected:
  static constexpr std::size_t rows = 50, columns = 35;

  static int cell_number(std::size_t row, std::size_t column) { return static_cast<int>(row + 100 * column); }
  /// Calls `visit(cell, row, column)`.
  template <class T, class Visit>
  static void each_cell(const view<T, 2>& cells, Visit visit) {
    for (std::size_t at = 0; at != cells.size(); ++at)
      visit(cells(at % cells.rows(), at / cells.rows()), at % cells.rows(), at / cells.rows());
  }
  void number_cells() {
    if (const auto held = world.acquire(write(u), mpi::on_rank(1)))
      each_cell(*held, [](int& one, std::size_t i, std::size_t j) { one = cell_number(i, j); });
  }
  template <class Expected>
  void expect_cells(const mpi::array<int, 2>& of, Expected expected) {
    const auto held = world.acquire(read(of), mpi::on_rank(0));
    ASSERT_EQ(held.has_value(), me == 0);
    if (!held) return;
    ASSERT_EQ(held->size(), rows * columns);
    int wrong = 0;
    each_cell(*held, [&](int one, std::size_t i, std::size_t j) { wrong += one != expected(i, j) ? 1 : 0; });
    EXPECT_EQ(wrong, 0);
  }

  mpi::array<int, 2> u{world, "u", {rows, columns}, {8, 6}, {.ghosts = {.width = 1}}};
};

TEST_F(WholeArrays, ReadingForOutputLeavesNoCopy) {
  number_cells();
  world.wait();
  const std::size_t bytes = rt.memories().front().used;
  const runtime_counters before = rt.counters();
  MPI_Barrier(MPI_COMM_WORLD);  // A message that came early would be in those figures.
  expect_cells(u, cell_number);
  world.wait();
  EXPECT_EQ(rt.memories().front().used, bytes);
  EXPECT_EQ(rt.counters().messages_received != before.messages_received, me == 0);
}

TEST_F(WholeArrays, ABoxMayCutThroughTiles) {
  number_cells();
  if (const auto held = world.acquire(write(u), box<2>{{3, 6}, {41, 20}}, mpi::on_rank(2))) {
    EXPECT_EQ(held->rows(), 38);
    each_cell(*held, [](int& one, std::size_t i, std::size_t j) { one = -cell_number(i + 3, j + 6); });
  }
  if (const auto held = world.acquire(read_write(u), box<2>{{49, 0}, {50, 35}}, on_owner_of(u.tile({6, 0}))))
    each_cell(*held, [](int& one, std::size_t /*i*/, std::size_t /*j*/) { one *= 2; });
  expect_cells(u, [](std::size_t i, std::size_t j) {
    return cell_number(i, j) * (i == 49 ? 2 : i >= 3 && i < 41 && j >= 6 && j < 20 ? -1 : 1);
  });
}

TEST_F(WholeArrays, ALoopGetsAChildThatAnotherRankOwns) {
  number_cells();
  const auto halves = world.partition(u.tile({1, 0}), split::blocks(2));
  world.migrate(halves[0], 2);
  for (int time = 0; time != 2; ++time) {
    world.submit("add", read_write(halves[0]), [](auto half) { half(0, 0) += 5; });
    for_each(world, "negate", read_write(u), [](point<2> at, cells<int, 2> all) { all(at) = -all(at); });
  }
  world.submit("add", read_write(halves[0]), [](auto half) { half(0, 0) += 1; });
  expect_cells(u,
               [](std::size_t i, std::size_t j) { return cell_number(i, j) + (j == 0 && i == 8 ? 1 : 0); });
}

TEST_F(WholeArrays, AWriteOutdatesTheCopyOfAThirdRank) {
  for (int time = 0; time != 2; ++time) {
    number_cells();
    EXPECT_EQ(world.acquire(read(u.tile({0, 0})))(1, 1), cell_number(1, 1));
  }
  world.submit("clear", write(u.tile({0, 0})), [](auto tile) { std::fill_n(tile.data(), tile.size(), 0); });
  world.wait();
}

TEST_F(WholeArrays, GetWhatAThirdRankHasOfATile) {
  number_cells();
  const reduction<int> sum(0, std::plus{});
  world.submit("add", reduce(u.tile({0, 0}), sum), mpi::on_rank(2), [](auto tile) { tile(0, 0) += 5; });
  const auto halves = world.partition(u.tile({1, 0}), split::blocks(2));
  world.migrate(halves[0], 2);
  world.submit("add", read_write(halves[0]), [](auto half) { half(0, 0) += 5; });
  expect_cells(u, [](std::size_t i, std::size_t j) {
    return cell_number(i, j) + (j == 0 && (i == 0 || i == 8) ? 5 : 0);
  });
  // The third rank waits for the holder here, before any call that ends all reductions.
  const auto later = world.distribute(rt.value<int>("later"), 0);
  world.submit("set", write(later), [](int& value) { value = 1; });
  EXPECT_EQ(*world.acquire(read(later)), 1);
}

TEST_F(WholeArrays, RefusesABoxThatIsEmptyOrOutside) {
  for (const box<2>& cells : {box<2>{{-1, 0}, {2, 2}}, box<2>{{0, 3}, {2, 3}}, box<2>{{0, 0}, {2, 36}}})
    EXPECT_THAT([&] { (void)world.acquire(read(u), cells, mpi::on_rank(0)); },
                throws("a box has at least one cell"));
}

TEST_F(WholeArrays, ACellWithoutAValueIsAFailure) {
  const auto attempt = [&] { (void)world.acquire(read(u), mpi::on_rank(0)); };
  if (me == 0) {
    EXPECT_THAT(attempt, throws<task_error>("no value"));
  } else {
    attempt();
  }
  EXPECT_THAT([&] { world.wait(); }, throws<task_error>("no value"));
}

TEST_F(WholeArrays, LoopsAreTimedAndGoOnAfterTheTilesHaveMoved) {
  mpi::array<int, 2> next(world, "next", u);
  number_cells();
  mpi::balancer balancer(world, u, next);
  for (std::size_t step = 0; step != 3; ++step) {
    for_each(world, "shift", write(next), read(u.with_ghosts()),
             [](auto i, auto to, auto from) { to(i) = from(i, 1, 0); });
    world.wait();
    for (std::size_t at = 0; at != u.tiles(0) * u.tiles(1); ++at) {
      const std::array position{at % u.tiles(0), at / u.tiles(0)};
      if (next.owner(position) != me) continue;
      EXPECT_GT(detail::door::target(next.tile(position))->meter.cpu_ns, 0);
      if (position[0] >= 2 * step && position[0] < 2 * step + 3 && position[1] < 4)
        charge_hours(u.tile(position), 1);
    }
    const mpi::load_report report = balancer.rebalance();
    EXPECT_NEAR(report.expected, 1, 0.01);
    EXPECT_TRUE(report.moved);
    std::swap(u, next);
  }
  expect_cells(u, [](std::size_t i, std::size_t j) { return cell_number((i + 3) % rows, j); });
}

TEST_F(WholeArrays, AReplayIsTimedAndItsRecordingLastsUntilTilesMove) {
  number_cells();
  mpi::balancer balancer(world, u);
  const recording round =
      world.record([&] { for_each(world, "count", read_write(u), [](auto i, auto all) { ++all(i); }); });
  EXPECT_FALSE(balancer.rebalance().moved);
  world.replay(round, 5);
  world.wait();
  if (u.owner({0, 0}) == me) {
    EXPECT_GT(detail::door::target(u.tile({0, 0}))->meter.cpu_ns, 0);
    for (std::size_t row = 0; row != 2; ++row) charge_hours(u.tile({row, 0}), 1);
  }
  EXPECT_TRUE(balancer.rebalance().moved);
  EXPECT_THAT([&] { world.replay(round); }, throws("has moved"));
  expect_cells(u, [](std::size_t i, std::size_t j) { return cell_number(i, j) + 5; });
}

}  // namespace
}  // namespace sidus::test
