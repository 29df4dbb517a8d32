// Distributed arrays, on fake ranks and on those of MPI.

#include <map>
#include <numeric>

#include "loops.hpp"
#include "mpi/fake_job.hpp"
#include "scenario.hpp"
#include "support/helpers.hpp"

namespace sidus::test {
namespace {

using plane = mpi::array<word, 2>;

unsigned first_seed() { return 100 * static_cast<unsigned>(GTEST_FLAG_GET(random_seed)); }

void number_cells(mpi::cluster& world, const plane& u) {
  for_each(world, "number", write(u),
           [](point<2> i, cells<word, 2> to) { to(i) = static_cast<word>(i[0] + 1000 * i[1]); });
}

/// `next` gets the cell of `u` that is `offset` away.
void shift(mpi::cluster& world, const plane& next, const plane& u, point<2> offset = {1, 0}) {
  for_each(world, "shift", write(next), read(u.with_ghosts()),
           [offset](point<2> i, cells<word, 2> to, cells<const word, 2> from) {
             to(i) = from(i, offset[0], offset[1]);
           });
}

/// Two arrays with ghosts on each rank of a fake job, each rank's part of which has three by three tiles.
struct fake_planes {
  explicit fake_planes(int side) : job(side * side, first_seed()) {
    for (int rank = 0; rank != job.size(); ++rank) {
      u.emplace_back(job.world(rank), "u", 12 * static_cast<std::size_t>(side), 4,
                     mpi::array_options<word, 2>{.ghosts = {.width = 1}});
      next.emplace_back(job.world(rank), "next", u.back());
      number_cells(job.world(rank), u.back());
    }
  }
  /// Returns how many halos travelled.
  std::size_t shift_and_run() {
    const std::size_t before = job.shipments().size();
    for (std::size_t rank = 0; rank != u.size(); ++rank)
      shift(job.world(static_cast<int>(rank)), next[rank], u[rank]);
    job.run();
    for (const fake_job::shipment& each : std::span(job.shipments()).subspan(before))
      EXPECT_EQ(each.handle, "halo of u");
    return job.shipments().size() - before;
  }

  fake_job job;
  std::vector<plane> u, next;
};

/// Any tile with a core is computed in parts.
constexpr detail::transport_limits with_tiny_cores{.least_core_points = 1};

TEST(FakeRanks, RandomProgramsMatchTheModel) {
  for (const int size : {2, 3, 5, 6}) {
    fake_job job(size, first_seed(), size % 2 != 0 ? with_tiny_cores : detail::transport_limits{});
    std::vector<rank_under_test> ranks;
    for (int rank = 0; rank != size; ++rank) ranks.push_back({job.local(rank), job.world(rank)});
    for (unsigned k = 0; k != 15; ++k)
      run_scenario(first_seed() + k + 15 * static_cast<unsigned>(size), ranks, [&] { job.run(); });
  }
}

TEST(FakeRanks, EachNeighbourGetsOneMessageAndOnlyWhenItIsStale) {
  fake_planes planes(3);
  EXPECT_EQ(planes.shift_and_run(), 4 * 9);
  EXPECT_EQ(planes.shift_and_run(), 0);

  // Rank 4 alone writes its inner tile, and then one at its side.
  const auto clear = [&](const plane::position& tile) {
    planes.job.world(4).submit("clear", write(planes.u[4].tile(tile)),
                               [](view<word, 2> to) { std::fill_n(to.data(), to.size(), 0); });
  };
  clear({4, 4});
  EXPECT_EQ(planes.shift_and_run(), 0);
  clear({3, 4});
  EXPECT_EQ(planes.shift_and_run(), 1);
  std::atomic<word> seen{1};
  planes.job.world(1).submit("look", read(planes.next[1].tile({2, 4})),
                             [&](view<const word, 2> tile) { seen = tile(3, 0); });
  planes.job.run();
  EXPECT_EQ(seen, 0);
}

TEST(FakeRanks, ATileThatItsOwnerSkipsCanBeReadElsewhereAgain) {
  fake_planes planes(2);
  std::atomic<word> seen{0};
  for (int round = 0; round != 2; ++round) {
    for (int rank = 0; const plane& u : planes.u) {
      mpi::cluster& world = planes.job.world(rank++);
      world.submit("look", read(u.tile({0, 0})), mpi::on_rank(1),
                   [&](view<const word, 2> tile) { seen += tile(3, 0); });
      for_each_tile(world, "skip", read_write(u), [](box<2> /*cells*/, auto /*tile*/) {});
    }
    planes.job.run();
  }
  EXPECT_EQ(seen, 6);
}

TEST(FakeRanks, InnerTilesComputeWhileTheHalosAreAwaited) {
  fake_planes planes(2);
  shift(planes.job.world(0), planes.next[0], planes.u[0]);
  const auto look = [&](const plane::position& tile) {
    return planes.job.world(0).submit("look", read(planes.next[0].tile(tile)),
                                      [](view<const word, 2> /*cells*/) {});
  };
  const task outer = look({2, 1}), inner = look({1, 1});
  planes.job.run_until([&] { return inner.done(); });
  EXPECT_FALSE(outer.done());
  for (std::size_t rank = 1; rank != 4; ++rank)
    shift(planes.job.world(static_cast<int>(rank)), planes.next[rank], planes.u[rank]);
  planes.job.run();
}

TEST(FakeRanks, TheInsideOfALargeTileIsComputedWhileTheHalosAreAwaited) {
  constexpr std::size_t side = 300;
  fake_job job(4, first_seed());
  std::vector<plane> u, next;
  std::array<std::atomic<std::size_t>, 4> visits{};
  const auto step = [&](std::size_t rank) {
    for_each(job.world(static_cast<int>(rank)), "count", write(next[rank]), read(u[rank].with_ghosts()),
             [count = &visits[rank]](point<2> i, cells<word, 2> to, cells<const word, 2> from) {
               to(i) = from(i, 1, 0) + from(i, 0, -1);
               ++*count;
             });
  };
  for (int rank = 0; rank != job.size(); ++rank) {
    u.emplace_back(job.world(rank), "u", 2 * side, side, mpi::array_options<word, 2>{.ghosts = {.width = 1}});
    next.emplace_back(job.world(rank), "next", u.back());
    number_cells(job.world(rank), u.back());
  }
  step(0);
  job.run_until([&] { return visits[0] >= (side - 2) * (side - 2); });
  EXPECT_EQ(visits[0], (side - 2) * (side - 2));
  for (std::size_t rank = 1; rank != 4; ++rank) step(rank);
  job.world(0).submit("look", read(next[0].tile({0, 0})), [](view<const word, 2> tile) {
    EXPECT_EQ(tile(5, 5), 5006 + 4005);
    EXPECT_EQ(tile(side - 1, 0), side + side - 1 + 1000 * (2 * side - 1));
  });
  job.run();
  for (const auto& each : visits) EXPECT_EQ(each, side * side);
}

/// The most nodes that any rank needs for a step after all tiles have moved, and the most questions that it
/// asks of their map.
std::pair<std::uint64_t, std::size_t> cost_after_moving(int side) {
  fake_planes planes(side);
  const auto ranks = static_cast<std::size_t>(side), tiles = 3 * ranks;
  std::vector<std::size_t> questions(planes.u.size());
  for (std::size_t rank = 0; rank != planes.u.size(); ++rank) {
    std::vector<std::vector<std::size_t>> mine;
    for (std::size_t k = 0; k != 9; ++k)
      mine.push_back({(rank / ranks * 3 + k % 3 + tiles - 1) % tiles, rank % ranks * 3 + k / 3});
    const auto moved = mpi::owners::mapped(
        [=, &asked = questions[rank]](mpi::owners::position at) {
          ++asked;
          return static_cast<int>((at[0] + 1) % tiles / 3 * ranks + at[1] / 3);
        },
        mine);
    planes.u[rank].redistribute(moved);
    planes.next[rank].redistribute(moved);
  }
  planes.job.run();
  std::vector<std::uint64_t> nodes;
  for (int rank = 0; rank != planes.job.size(); ++rank) nodes.push_back(planes.job.nodes(rank));
  EXPECT_EQ(planes.shift_and_run(), 4 * planes.u.size());
  for (int rank = 0; std::uint64_t & each : nodes) each = planes.job.nodes(rank++) - each;
  return {std::ranges::max(nodes), std::ranges::max(questions)};
}

TEST(FakeRanks, AStepCostsARankTheSameOn16RanksAndOn144AfterTilesHaveMoved) {
  EXPECT_EQ(cost_after_moving(4), cost_after_moving(12));
}

TEST(FakeRanks, AnArrayBorrowsTheLocalArraysOfScalapack) {
  // 11 by 8 in blocks of 2 by 3 on 2 by 2 ranks, with a leading dimension of 9.
  constexpr std::size_t ld = 9, rows[] = {6, 5}, columns[] = {5, 3};
  fake_job job(4, first_seed());
  std::vector<std::vector<word>> local(4, std::vector<word>(ld * 5, 7));
  {
    std::vector<plane> a, numbered;
    for (std::size_t rank = 0; rank != 4; ++rank) {
      mpi::cluster& world = job.world(static_cast<int>(rank));
      const view<word, 2> storage(local[rank].data(), {rows[rank / 2], columns[rank % 2]}, {1, ld});
      a.push_back({world, "a", {11, 8}, {2, 3}, {{.width = 1}, mpi::owners::block_cyclic({2, 2}), storage}});
      numbered.emplace_back(world, "numbered", a.back());
      number_cells(world, a.back());
      shift(world, numbered.back(), a.back(), {0, 1});
      shift(world, a.back(), numbered.back(), {-1, 0});
      EXPECT_THAT([&] { a.back().redistribute({}); }, throws("\"a\"", "borrows"));
    }
    job.run();
  }
  for (std::size_t at = 0; at != 4 * ld * 5; ++at) {
    const std::size_t rank = at / (ld * 5), i = at % ld, j = at / ld % 5;
    const std::size_t row = (i / 2 * 2 + rank / 2) * 2 + i % 2, column = (j / 3 * 2 + rank % 2) * 3 + j % 3;
    const bool is_used = i < rows[rank / 2] && j < columns[rank % 2];
    EXPECT_EQ(local[rank][i + j * ld], is_used ? (row + 10) % 11 + 1000 * ((column + 1) % 8) : 7) << at;
  }
}

void run_real_scenarios(const settings& wanted, processor copier, unsigned count) {
  runtime rt(wanted);
  mpi::cluster world(rt);
  if (rt.workers(copier) == 0) GTEST_SKIP() << "there is no such device";
  const rank_under_test here{rt, world};
  for (unsigned k = 0; k != count; ++k)
    run_scenario(
        first_seed() + k, {&here, 1}, [&] { world.wait(); }, copier);
}

TEST(RealRanks, RandomProgramsMatchTheModelInTheCheckingMode) {
  settings wanted = cpus(2);
  wanted.check = true;
  run_real_scenarios(wanted, processor::cpu, 10);
}

TEST(RealRanks, RandomProgramsMatchTheModelWithGhostsCopiedByOpencl) {
  run_real_scenarios({.cpu_workers = 1, .cuda_devices = 0, .opencl_devices = 1, .opencl_on_cpus = true},
                     processor::opencl, 5);
}

TEST(RealRanks, RandomProgramsMatchTheModelOnCuda) {
  run_real_scenarios({.cpu_workers = 1, .cuda_devices = 1, .opencl_devices = 0}, processor::cuda, 60);
}

class ArrayMistakes : public testing::Test {
 protected:
  runtime rt{cpus(1)};
  mpi::cluster world{rt, MPI_COMM_SELF};
  plane u{world, "u", 8, 4, {.ghosts = {.width = 1}}};
  plane next{world, "next", u};
};

TEST_F(ArrayMistakes, InCreationAreRefusedWithTheirCause) {
  const auto create = [this](std::size_t size, std::size_t tile, const mpi::array_options<word, 2>& options) {
    return [=, this] { plane(world, "bad", size, tile, options); };
  };
  word cell = 0;
  EXPECT_THAT(create(8, 0, {}), throws("cannot create \"bad\"", "at least one cell"));
  EXPECT_THAT(create(std::size_t{1} << 40, 4, {}), throws("2^60 bytes"));
  EXPECT_THAT(create(1 << 20, 1, {}), throws("2^24 tiles"));
  EXPECT_THAT(create(8, 1, {.ghosts = {.width = 1000, .corners = true}}), throws("2^16 other tiles"));
  EXPECT_THAT(create(8, 4, {.owners = mpi::owners::blocked({2, 1})}), throws("2 by 1 does not fit 1 ranks"));
  EXPECT_THAT(create(8, 4, {.owners = mpi::owners::blocked({1})}),
              throws("2 dimensions, but its grid has 1"));
  EXPECT_THAT(create(8, 4, {.owners = mpi::owners::mapped([](auto /*at*/) { return 3; })}),
              throws("(0,0) to rank 3"));
  EXPECT_THAT(create(8, 4, {.storage = view<word, 2>(&cell, {1, 1})}),
              throws("storage of 8 by 8", "has 1 by 1"));
  EXPECT_THAT([&] { (void)u.tile({2, 0}); }, throws("2 by 2 tiles", "(2,0)"));
}

TEST_F(ArrayMistakes, InALoopAreRefusedWithTheirCause) {
  number_cells(world, u);
  EXPECT_THAT([&] { shift(world, u, u); }, throws("\"shift\"", "independent"));
  EXPECT_THAT([&] { shift(world, plane(), u); }, throws("empty or moved-from"));
  EXPECT_THAT([&] { shift(world, plane(world, "other", 8, 2), u); }, throws("\"other\"", "tiles of 2 by 2"));
  const auto clear = [&](const box<2>& within) {
    return [=, this] {
      for_each(world, "clear", within, write(u), [](point<2> i, cells<word, 2> to) { to(i) = 0; });
    };
  };
  EXPECT_THAT(clear({{0, 0}, {8, 9}}), throws("0 to 9 along dimension 1"));
  EXPECT_THAT(clear({{0, 0}, {8, 7}}), throws("read_write()"));
  for (const point<2> offset : {point<2>{2, 0}, point<2>{0, -2}, point<2>{1, 1}}) {
    shift(world, next, u, offset);
    EXPECT_THAT([&] { world.wait(); }, throws<task_error>("\"shift\"", "widths of 1, 1 and no corners"));
  }
}

TEST_F(ArrayMistakes, IncludeAReplayAfterAMoveButNotAnArrayThatEndsInItsRecording) {
  number_cells(world, u);
  const recording round = world.record([&] {
    const plane temporary(world, "temporary", 8, 4,
                          {.ghosts = {.width = 1, .beyond = mpi::boundary::constant, .value = 5}});
    shift(world, temporary, u);
    shift(world, next, temporary);
  });
  world.replay(round, 3);
  {
    const auto tile = world.acquire(read(next.tile({1, 0})));
    EXPECT_EQ(std::pair(tile(1, 2), tile(3, 2)), std::pair(word{2007}, word{5}));
  }
  u.redistribute({});
  EXPECT_THAT([&] { world.replay(round); }, throws("cannot be replayed"));
}

TEST_F(ArrayMistakes, DoNotIncludeAnArrayWithoutCells) {
  const plane none(world, "none", {5, 0}, 4, {.ghosts = {.width = 1}}), nothing(world, "nothing", none);
  number_cells(world, none);
  shift(world, nothing, none);
  world.wait();
  EXPECT_EQ(none.tiles(1), 0);
}

}  // namespace
}  // namespace sidus::test
