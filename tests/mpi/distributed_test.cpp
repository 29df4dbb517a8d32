// Tasks on distributed handles.

#include <stdexcept>

#include "fixture.hpp"
#include "support/machines.hpp"
#include "support/random_program.hpp"

namespace sidus::test {
namespace {

class Distributed : public in_cluster {
 protected:
  mpi::distributed<int, 0> value_on(int owner, int first) {
    auto made = world.distribute(rt.value<int>("value"), owner);
    world.submit("set", write(made), [first](int& value) { value = first; });
    return made;
  }
};

TEST_F(Distributed, ATaskRunsOnTheOwnerOfWhatItWrites) {
  const auto input = value_on(0, 100);
  for (int owner = 0; owner != ranks; ++owner) {
    const auto output = world.distribute(rt.value<int>("output"), owner);
    world.submit("where", read(input), write(output), [this](const int& in, int& out) { out = in + me; });
    EXPECT_EQ(output.owner(), owner);
    EXPECT_EQ(*world.acquire(read(output)), 100 + owner);
  }
}

TEST_F(Distributed, AFutureTravelsAsAnyValueDoes) {
  const auto input = value_on(ranks - 1, 100);
  const auto first = world.spawn("first", read(input), [this](const int& in) { return in + me; });
  const kernel repeat{"repeat", [](const int& in, int times) { return std::vector<int>(times, in); }};
  const auto second = world.spawn(repeat, read(first), arguments(3), mpi::on_rank(0), after(first));
  EXPECT_EQ(first.owner(), ranks - 1);
  EXPECT_EQ(second.owner(), 0);
  EXPECT_EQ(second.get(), std::vector<int>(3, 100 + ranks - 1));
}

TEST_F(Distributed, AFuturesFailureReachesEveryRank) {
  const auto broken =
      world.spawn("broken", mpi::on_rank(ranks - 1), []() -> int { throw std::runtime_error("oops"); });
  const auto next = world.spawn("next", read(broken), mpi::on_rank(0), [](const int& in) { return in; });
  EXPECT_THAT([&] { (void)next.get(); }, throws<task_error>("broken", "oops"));
  EXPECT_THROW(world.wait(), task_error);
}

TEST_F(Distributed, ChildrenStayOnTheirParentsRank) {
  const auto input = value_on(0, 100);
  const auto output = world.distribute(rt.vector<int>("output", 8), ranks - 1);
  world.submit("parent", read(input), write(output), [this](view<const int, 0> in, view<int> out) {
    for (const auto& half : partition(out, split::blocks(2))) {
      rt.spawn("child", read(in), write(half),
               [this](const int& value, view<int> part) { std::ranges::fill(part, value + me); });
    }
  });
  const auto held = world.acquire(read(output));
  EXPECT_EQ(std::ranges::count(held, 100 + ranks - 1), 8);
}

TEST_F(Distributed, WithSeveralOwnersTheLargestRunsItAndTheOthersGetTheirValuesBack) {
  const auto small = value_on(0, 5);
  const auto large = world.distribute(rt.vector<int>("large", 100), ranks - 1);
  world.submit("both", read_write(small), write(large), [this](int& value, view<int> elements) {
    std::ranges::fill(elements, value);
    value = 10 + me;
  });
  EXPECT_EQ(*world.acquire(read(small)), 10 + ranks - 1);
  EXPECT_EQ(world.acquire(read(large))[99], 5);
}

TEST_F(Distributed, AValueIsSentToARankOnceUntilItChanges) {
  constexpr std::size_t bytes = 1 << 20;
  const auto big = world.distribute(rt.vector<char>("big", bytes), 0);
  std::vector<mpi::distributed<int, 0>> sums;
  sums.reserve(static_cast<std::size_t>(ranks));
  for (int owner = 0; owner != ranks; ++owner) sums.push_back(value_on(owner, 0));
  const std::size_t before = rt.counters().bytes_sent;
  world.wait();
  for (const char filler : {char{1}, char{2}}) {
    world.submit("fill", write(big), [filler](view<char> elements) { std::ranges::fill(elements, filler); });
    for (int repeat = 0; repeat != 5; ++repeat) {
      for (const auto& sum : sums) {
        world.submit("add", read(big), read_write(sum),
                     [](auto elements, int& total) { total += elements[bytes - 1]; });
      }
    }
  }
  world.wait();
  // Relays may do some of the sending.
  auto copies = static_cast<int>((rt.counters().bytes_sent - before) / bytes);
  MPI_Allreduce(MPI_IN_PLACE, &copies, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT_EQ(copies, 2 * (ranks - 1));
  for (const auto& sum : sums) EXPECT_EQ(*world.acquire(read(sum)), 15);
}

TEST_F(Distributed, TheOwnersMemoryGetsTheFinalValue) {
  int mine = me;
  {
    const auto x = world.distribute(me == 0 ? rt.value("x", mine) : rt.value<int>("x"), 0);
    const auto y = value_on(ranks - 1, 6);
    world.submit("add", read_write(x), read(y), [](int& to, const int& added) { to += added; });
  }
  EXPECT_EQ(mine, me == 0 ? 6 : me);
}

TEST_F(Distributed, TilesAreDealtBlockCyclicallyAndTheLastAreSmaller) {
  const mpi::block_cyclic grid = ranks == 4 ? mpi::block_cyclic{2, 2} : mpi::block_cyclic{1, ranks};
  const auto a = world.matrix<int>("A", {10, 7}, {4, 2}, grid);
  ASSERT_EQ(a.tile_rows() * 10 + a.tile_columns(), 34U);
  for (std::size_t at = 0; at != 12; ++at) {
    const std::size_t i = at % 3;
    const std::size_t j = at / 3;
    world.submit("mark", write(a(i, j)),
                 [this](view<int, 2> tile) { std::fill_n(tile.data(), tile.size(), me); });
    const auto tile = world.acquire(read(a(i, j)));
    EXPECT_EQ(tile(0, 0),
              static_cast<int>(i) % grid.rows * grid.columns + static_cast<int>(j) % grid.columns);
    EXPECT_EQ(tile(0, 0), a.owner(i, j));
    EXPECT_EQ(tile.rows() * 10 + tile.columns(), (i == 2 ? 20U : 40U) + (j == 3 ? 1U : 2U));
  }
  EXPECT_EQ(a(2, 3).name(), "A(2,3)");
}

TEST_F(Distributed, TilesThatAreNeverNamedCostNothing) {
  const auto a = world.matrix<double>("A", {1'000'000'000, 1'000'000'000}, {256, 256}, {ranks, 1});
  world.submit("corner", write(a(3'000'001, 17)), [](view<double, 2> tile) { tile(255, 255) = 2; });
  EXPECT_EQ(world.acquire(read(a(3'000'001, 17)))(255, 255), 2);
}

TEST_F(Distributed, AFailureCrossesRanksAndEveryRankHearsOfIt) {
  const auto x = value_on(ranks - 1, 1);
  const auto y = value_on(0, 1);
  world.submit("breaker", read_write(x), [](int& /*value*/) { throw std::runtime_error("bad pivot"); });
  world.submit("follower", read(x), write(y),
               [](const int& /*in*/, int& /*out*/) { ADD_FAILURE() << "it ran"; });
  const auto says_why =
      throws<task_error>("rank " + std::to_string(ranks - 1), "\"breaker\" failed: bad pivot");
  EXPECT_THAT([&] { return world.acquire(read(y)); }, says_why);
  EXPECT_THAT([&] { world.wait(); }, says_why);

  world.submit("mend", write(y), [](int& value) { value = 3; });
  EXPECT_EQ(*world.acquire(read(y)), 3);
  EXPECT_NO_THROW(world.wait());
}

TEST_F(Distributed, AFailureThatSendsNothingStillThrowsOnEveryRank) {
  if (me == ranks - 1) rt.submit("local", [] { throw std::runtime_error("only here"); });
  EXPECT_THAT([&] { world.wait(); }, throws<task_error>("only here"));
}

TEST_F(Distributed, AFailureThatEveryRankHasCaughtLetsTheRuntimeEnd) {
  const auto x = value_on(0, 1);
  world.submit("breaker", write(x), [](int& /*value*/) { throw std::runtime_error("heard"); });
  EXPECT_THROW(world.wait(), task_error);
  EXPECT_THROW((void)world.acquire(read(x)), task_error);
}

TEST_F(Distributed, OtherWaitsDoNotKeepAFailureFromTheCluster) {
  mpi::cluster other(rt);
  world.submit("breaker", [] { throw std::runtime_error("for all to hear"); });
  EXPECT_THROW(other.wait(), task_error);
  EXPECT_THAT([&] { world.wait(); }, throws<task_error>("for all to hear"));
}

TEST_F(Distributed, ReadingAValueThatWasNeverWrittenFailsEverywhereAndKeepsTheRanksInStep) {
  const auto x = world.distribute(rt.value<int>("x"), 0);
  const auto y = value_on(ranks - 1, 0);
  const auto add = [](const int& in, int& out) { out = in + 1; };
  world.submit("early", read(x), write(y), add);
  EXPECT_THAT([&] { world.wait(); }, throws<task_error>("\"early\" reads \"x\", which has no value yet"));
  world.submit("set", write(x), [](int& value) { value = 7; });
  world.submit("in time", read(x), write(y), add);
  EXPECT_EQ(*world.acquire(read(y)), 8);
}

TEST_F(Distributed, MisuseThrowsOnEveryRank) {
  const auto x = value_on(ranks - 1, 1);
  const auto a = world.matrix<int>("A", {4, 4}, {2, 2}, {});
  mpi::cluster other(rt);
  EXPECT_THAT([&] { world.submit("gpu", read(x), on_cuda([](auto& /*queue*/, auto /*value*/) {})); },
              throws<no_worker_error>("CUDA: switched off"));
  EXPECT_THAT([&] { other.migrate(x, 0); }, throws("another cluster"));
  EXPECT_THAT([&] { return world.distribute(rt.value<int>("y"), ranks); }, throws("owner of \"y\""));
  EXPECT_THAT([&] { return a(2, 0); }, throws("\"A\"", "no tile (2,0)"));
  EXPECT_THAT(
      [&] {
        return world.matrix<int>("B", {4, 4}, {0, 2}, {});
      },
      throws("\"B\"", "at least one row"));
  EXPECT_THAT([&] { return world.matrix<int>("B", {4, 4}, {2, 2}, {ranks, 2}); }, throws("does not fit"));
}

class DistributedOn : public on_machine {};

TEST_P(DistributedOn, RandomProgramsGiveTheSequentialResult) {
  mpi::cluster world(*rt);
  const auto first_seed = static_cast<unsigned>(testing::UnitTest::GetInstance()->random_seed());
  for (unsigned seed = first_seed; seed != first_seed + 2; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed << "; repeat with --gtest_random_seed=" << first_seed);
    random_program program(seed, 8, seed % 2 == 0 ? 64 : 4096, GetParam().devices);
    std::vector<std::vector<word>> memory = program.values();
    std::vector<mpi::distributed<word>> handles;
    for (std::vector<word>& value : memory) {
      const auto owner = static_cast<int>(program.below(static_cast<std::size_t>(world.size())));
      handles.push_back(world.distribute(
          owner == world.rank() ? rt->vector("x", value) : rt->vector<word>("x", value.size()), owner));
    }
    for (int step = 1; step <= 400; ++step) {
      program.submit_next(world, handles);
      for (std::size_t which = 0; step % 200 == 0 && which != handles.size(); ++which) {
        EXPECT_TRUE(contents(world.acquire(read(handles[which]))) == program.values()[which])
            << "step " << step;
      }
    }
    world.wait();
  }
}

INSTANTIATE_TEST_SUITE_P(, DistributedOn, testing::ValuesIn(all_machines()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace sidus::test
