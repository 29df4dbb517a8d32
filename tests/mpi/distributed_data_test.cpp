// Modes, views, layouts and edges across ranks.

#include <bit>
#include <cstdlib>
#include <filesystem>

#include <sidus/sparse.hpp>

#include "distribution/reduction_tree.hpp"
#include "fixture.hpp"
#include "support/mixed_program.hpp"
#include "support/phrase.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

using testing::ElementsAre;

class DistributedData : public in_cluster {
 protected:
  /// A value on each rank, which holds that rank's number.
  std::vector<mpi::distributed<int, 0>> one_on_each() {
    std::vector<mpi::distributed<int, 0>> all;
    for (int rank = 0; rank != ranks; ++rank) {
      all.push_back(world.distribute(rt.value<int>("mine"), rank));
      world.submit("set", write(all.back()), [rank](int& value) { value = rank; });
    }
    return all;
  }
};

TEST(DistributedMixedProgram, GivesTheSequentialResultWithSmallDevicesAndADisk) {
  using program = mixed_program<mpi::cluster, mpi::distributed<word, 2>>;
  auto seed = static_cast<unsigned>(testing::UnitTest::GetInstance()->random_seed());
  MPI_Bcast(&seed, 1, MPI_UNSIGNED, 0, MPI_COMM_WORLD);
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  for (const bool tight : {false, true}) {
    simulation device;
    device.seed = seed;
    const auto rt = simulate(device, tight ? settings{.cpu_workers = 2,
                                                      .host_memory = 6000,
                                                      .cuda_memory = {{6000}},
                                                      .disk_directory = testing::TempDir()}
                                           : settings{.cpu_workers = 2});
    mpi::cluster world(*rt);
    program mixed(world, seed, {bodies::cuda});
    for (int count = 0; count != 6; ++count)
      mixed.add(
          world.distribute(rt->matrix<word>("A", program::rows, program::columns), count % world.size()));
    for (int step = 0; step != 800; ++step) {
      mixed.step();
      if (step == 750) mixed.check_all();
    }
  }
}

/// The disk's file has no name but this.
void empty_open_files_in(const std::string& directory) {
  for (const auto& open : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    if (std::filesystem::read_symlink(open, closed).string().starts_with(directory))
      std::filesystem::resize_file(open, 0);
  }
}

TEST(DistributedDisk, ALargeValueThatCannotBeReadBackFailsItsReadersOnEveryRank) {
  constexpr std::size_t count = 50'000;
  std::string directory = std::filesystem::canonical(testing::TempDir()) / "sidus-XXXXXX";
  ASSERT_NE(mkdtemp(directory.data()), nullptr);
  for (const bool is_lost : {false, true}) {
    runtime rt({.cpu_workers = 1,
                .cuda_devices = 0,
                .opencl_devices = 0,
                .host_memory = 3 * count * sizeof(int) / 2,
                .disk_directory = directory,
                .tree_readers = 2});
    mpi::cluster world(rt);
    const auto value = world.distribute(rt.vector<int>("value", count), 0);
    const auto fill = [&](const auto& handle) {
      world.submit("fill", write(handle), [](auto all) { std::fill_n(all.data(), all.size(), 7); });
      world.wait();
    };
    fill(value);
    fill(world.distribute(rt.vector<int>("crowd", count), 0));
    world.wait();
    if (is_lost) empty_open_files_in(directory);
    const auto last = [&] { return world.acquire(read(value))[count - 1]; };
    if (is_lost) {
      EXPECT_THAT(last, throws<task_error>("disk"));
    } else {
      EXPECT_EQ(last(), 7);
    }
    try {
      world.wait();
    } catch (const task_error& again) {
      EXPECT_TRUE(is_lost) << again.what();
    }
  }
  std::filesystem::remove(directory);
}

TEST_F(DistributedData, ContributionsRunWhereTheirInputsAreAndReachTheOwnerByTheHandlesEnd) {
  const reduction<int> sum(0, std::plus{});
  const auto inputs = one_on_each();
  int total = 1000;
  int ran_here = 0;
  {
    const auto s = world.distribute(rt.value("s", total), ranks - 1);
    for (const auto& each : inputs) {
      world.submit("add", read(each), reduce(s, sum), scratch<int>(), [&](int value, int& part, int& spare) {
        spare = value + 1;
        part += spare;
        ++ran_here;
      });
    }
  }
  EXPECT_TRUE(me != ranks - 1 || total == 1000 + ranks * (ranks + 1) / 2) << total;
  world.wait();
  EXPECT_EQ(ran_here, 1);
}

TEST_F(DistributedData, AFailedContributionFailsTheTotalOnEveryRank) {
  const reduction<int> sum(0, std::plus{});
  const auto inputs = one_on_each();
  const auto s = world.distribute(rt.value<int>("s"), 0);
  world.submit("bad", read(inputs.back()), reduce(s, sum),
               [](int /*value*/, int& /*part*/) { throw std::runtime_error("bad term"); });
  EXPECT_THAT([&] { (void)world.acquire(read(s)); }, throws<task_error>("bad term"));
  EXPECT_THAT([&] { world.wait(); }, throws<task_error>("bad term"));
}

TEST(ReductionTree, SumsEveryPartOnceInLogarithmicDepth) {
  for (int others = 0; others != 40; ++others) {
    constexpr int owner = 7;
    detail::contributors contributors;
    for (int index = 0; index != others; ++index) contributors.listed.push_back(2 * index);
    const auto total = [&](const auto& self, int rank, int parent) -> int {
      int sum = 1;
      for (const detail::exchange step : detail::reduction_steps(owner, contributors, rank)) {
        EXPECT_TRUE(!step.sending || step.peer == parent);
        if (!step.sending) sum += self(self, step.peer, rank);
      }
      return sum;
    };
    EXPECT_EQ(total(total, owner, -1), others + 1);
    EXPECT_EQ(detail::reduction_steps(owner, contributors, owner).size(),
              std::bit_width(static_cast<unsigned>(others)));
    EXPECT_TRUE(detail::reduction_steps(owner, contributors, 9).empty());
  }
}

TEST_F(DistributedData, OnlyTheChildThatIsReadTravelsAndOnlyOnce) {
  constexpr std::size_t length = 100'000;
  const auto x = world.distribute(rt.vector<int>("x", 4 * length), 0);
  const auto parts = world.partition(x, split::blocks(4));
  const auto out = world.distribute(rt.value<int>("out"), ranks - 1);
  const auto pick = [](view<const int> part, int& to) { to = part[1]; };
  world.submit("fill", write(x), [](view<int> all) { std::ranges::fill(all, 3); });
  world.wait();
  const std::size_t before = mpi_calls::bytes_sent;
  world.submit("pick", read(parts[1]), write(out), pick);
  world.submit("sibling", write(parts[2]), [](view<int> part) { std::ranges::fill(part, 4); });
  world.submit("pick", read(parts[1]), write(out), pick);
  world.wait();
  EXPECT_LT(mpi_calls::bytes_sent - before, length * sizeof(int) + 1000);
  EXPECT_EQ(*world.acquire(read(out)), 3);
  EXPECT_THAT([&] { world.submit("both", write(parts[0]), read(x), [](auto... /*views*/) {}); },
              throws("another view"));
}

TEST_F(DistributedData, AnEdgeOrdersTasksOnDifferentRanks) {
  // The ranks share a host, and so a clock.
  const auto now = [] { return std::chrono::steady_clock::now().time_since_epoch().count(); };
  std::vector<mpi::distributed<long, 0>> stamps;
  task previous;
  for (int step = 0; step != 20; ++step) {
    stamps.push_back(world.distribute(rt.value<long>("stamp"), step * 3 / 2 % ranks));
    previous = world.submit("stamp", write(stamps.back()), after(previous), [now](long& at) { at = now(); });
  }
  for (std::size_t step = 1; step != stamps.size(); ++step) {
    EXPECT_LE(*world.acquire(read(stamps[step - 1])), *world.acquire(read(stamps[step])));
  }
}

TEST_F(DistributedData, AWorkerThatTheExecutorLacksFailsTheTaskOnEveryRank) {
  const auto values = one_on_each();
  bool heard = false;
  world.submit(
      "pinned", read(values.front()), write(values.back()), on_worker({processor::cpu, 9}),
      [](int /*in*/, int& /*out*/) {},
      on_done([&](const std::exception_ptr& failure) { heard = failure != nullptr; }));
  EXPECT_THAT([&] { world.wait(); }, throws<task_error>("pinned", "9"));
  EXPECT_EQ(heard, me == ranks - 1);
}

TEST_F(DistributedData, APartitionThatEndsEarlyOnOneRankLeavesItsParentsReductionOpen) {
  const reduction<int> sum(0, std::plus{});
  const auto inputs = one_on_each();
  const auto x = world.distribute(rt.vector<int>("x", 2), 0);
  auto parts = world.partition(x, split::blocks(2));
  for (int round = 0; round != 2; ++round) {
    world.submit("add", read(inputs.back()), reduce(x, sum), [](int /*rank*/, view<int> part) { ++part[0]; });
    if (me == ranks - 1) parts = {};
  }
  EXPECT_EQ(world.acquire(read(x))[0], 2);
}

TEST_F(DistributedData, SparseMatricesAreSentAndDistributedWhole) {
  std::vector<double> values{1.0 * me, 2};
  std::vector<int> starts{0, 0, 2};
  std::vector<int> columns{1, 0};
  const auto mine = make_csr(rt, "mine", {2, 2}, values, starts, columns);
  auto theirs = make_csr<double, int>(rt, "theirs", {2, 2}, 2);
  std::atomic<int> calls{0};
  world.send_detached(mine, next, 5, [&] { ++calls; });
  world.receive(theirs, previous, 5);
  const auto shared = world.distribute(std::move(theirs), 0);
  const auto twin = world.distribute(make_csr<double, int>(rt, "twin", {2, 2}, 2), ranks - 1);
  world.copy(twin, shared);
  world.submit("scale", read_write(twin), [](auto a) { a.values[a.column_indices[0]] *= a.row_starts[2]; });
  {
    const auto seen = world.acquire(read(twin));
    EXPECT_THAT(std::vector(seen->values.begin(), seen->values.end()), ElementsAre(ranks - 1, 4));
  }
  world.wait();
  EXPECT_EQ(calls, 1);
}

TEST_F(DistributedData, AValueThatGrowsTravelsAtEachSizeAndCanBeReduced) {
  phrase borrowed;
  auto text = world.distribute(rt.value("text", borrowed), 0);
  const auto echo = world.distribute(rt.value<phrase>("echo"), ranks - 1);
  for (const std::size_t size : {0, 5, 100'000, 9}) {
    world.submit("grow", write(text), [size](phrase& to) { to.text.assign(size, 'a'); });
    world.submit("echo", read(text), write(echo),
                 [](const phrase& from, phrase& to) { to.text = from.text + "!"; });
    EXPECT_TRUE(world.acquire(read(echo))->text == std::string(size, 'a') + "!");
  }
  const reduction<phrase> joined({},
                                 [](const phrase& a, const phrase& b) { return phrase{a.text + b.text}; });
  for (const auto& each : one_on_each())
    world.submit("append", read(each), reduce(text, joined),
                 [](int /*rank*/, phrase& part) { part.text += 'a'; });
  const task released = world.release(std::move(text));
  world.wait();
  EXPECT_TRUE(released.done());
  EXPECT_TRUE(me != 0 || borrowed.text == std::string(9 + static_cast<std::size_t>(ranks), 'a'))
      << borrowed.text;
}

TEST_F(DistributedData, APackingThatThrowsFailsBothEnds) {
  phrase bad{"unpackable"};
  const auto mine = rt.value("mine", bad);
  const auto theirs = rt.value<phrase>("theirs");
  const mpi::request sent = world.send_async(mine, next, 1);
  EXPECT_THAT([&] { world.receive(theirs, previous, 1); }, throws<task_error>("it will not pack"));
  EXPECT_THAT([&] { sent.wait(); }, throws<task_error>("cannot send \"mine\""));
  EXPECT_THROW(world.wait(), task_error);
}

}  // namespace
}  // namespace sidus::test
