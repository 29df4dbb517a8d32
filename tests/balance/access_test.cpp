// Host access on one rank.

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "mpi/fixture.hpp"

namespace sidus::test {
namespace {

class OneRank : public in_cluster {
 protected:
  static constexpr std::size_t length = 20'000;

  mpi::distributed<int> filled(int owner, int value) {
    auto made = world.distribute(rt.vector<int>("x", length), owner);
    world.submit("fill", write(made), [=](view<int> to) { std::ranges::fill(to, value); });
    world.wait();
    return made;
  }
  int last_of(const mpi::distributed<int>& x) {
    const auto all = world.acquire(read(x));
    return all[length - 1];
  }
  [[nodiscard]] std::size_t host_bytes() const { return rt.memories().front().used; }
};

TEST_F(OneRank, TheOwnerReadsAndWritesWithNoMessage) {
  const auto x = filled(1, 7);
  const runtime_counters before = rt.counters();
  if (const auto held = world.acquire(read_write(x), on_owner_of(x))) (*held)[length - 1] += me;
  EXPECT_EQ(world.acquire(read(x), mpi::on_rank(1)).has_value(), me == 1);
  world.wait();
  EXPECT_EQ(rt.counters().messages_sent, before.messages_sent);
  EXPECT_EQ(last_of(x), 8);
}

TEST_F(OneRank, AReaderAloneGetsTheValueAndKeepsNoCopy) {
  const auto x = filled(1, 7);
  const std::size_t bytes = host_bytes();
  const runtime_counters before = rt.counters();
  MPI_Barrier(MPI_COMM_WORLD);  // A message that came early would be in those figures.
  for (int round = 0; round != 2; ++round) {
    const auto held = world.acquire(read(x), mpi::on_rank(0));
    ASSERT_EQ(held.has_value(), me == 0);
    if (held) {
      EXPECT_EQ(std::ranges::count(*held, 7), length);
    }
  }
  world.wait();
  EXPECT_EQ(rt.counters().bytes_received - before.bytes_received, me == 0 ? 2 * length * sizeof(int) : 0);
  EXPECT_EQ(host_bytes(), bytes);
}

TEST_F(OneRank, AWriteElsewhereReachesTheOwnerAndOutdatesCopies) {
  const auto x = filled(1, 7);
  EXPECT_EQ(last_of(x), 7);
  auto held = world.acquire(read_write(x), mpi::on_rank(2));
  // This is submitted while the access is held, and so runs after it.
  world.submit("double", read_write(x), [](view<int> to) { to[length - 1] *= 2; });
  if (held) (*held)[length - 1] += 1;
  held.reset();
  EXPECT_EQ(last_of(x), 16);
}

TEST_F(OneRank, APureWriteFetchesNothingAndMayChooseAPackedValuesSize) {
  const auto list = world.distribute(rt.value<std::vector<int>>("list"), 1);
  if (const auto held = world.acquire(write(list), mpi::on_rank(0))) (*held)->assign(5000, 3);
  world.wait();
  EXPECT_EQ(rt.counters().messages_sent, me == 0 ? 1 : 0);
  const auto all = world.acquire(read(list));
  EXPECT_EQ(*all, std::vector<int>(5000, 3));
}

TEST_F(OneRank, SeesAllRanksContributions) {
  const auto total = world.distribute(rt.value<int>("total"), 1);
  const reduction<int> sum(0, std::plus{});
  for (int rank = 0; rank != ranks; ++rank)
    world.submit("add", reduce(total, sum), mpi::on_rank(rank), [](int& part) { ++part; });
  const auto held = world.acquire(read(total), mpi::on_rank(2));
  EXPECT_EQ(held ? **held : -1, me == 2 ? ranks : -1);
}

TEST_F(OneRank, TakesACompound) {
  const auto both = [](auto first, auto second) { return std::pair(first, second); };
  const auto pair = world.distribute(compound{both, rt.vector<int>("a", 2), rt.vector<int>("b", 3)}, 0);
  if (const auto held = world.acquire(write(pair), mpi::on_rank(1))) {
    std::ranges::fill((*held)->first, 4);
    std::ranges::fill((*held)->second, 5);
  }
  const auto all = world.acquire(read(pair));
  EXPECT_EQ(all->first[1] * all->second[2], 20);
}

TEST_F(OneRank, AFailedValueThrowsOnlyThereAndLeavesTheRanksInStep) {
  const auto x = filled(1, 7);
  world.submit("spoil", write(x), [](view<int> /*to*/) { throw std::runtime_error("spilt"); });
  const auto attempt = [&] { (void)world.acquire(read_write(x), mpi::on_rank(0)); };
  if (me == 0) {
    EXPECT_THAT(attempt, throws<task_error>("spilt"));
  } else {
    attempt();
  }
  EXPECT_THAT([&] { world.wait(); }, throws<task_error>("spilt"));
  if (const auto held = world.acquire(write(x), mpi::on_rank(0))) std::ranges::fill(*held, 9);
  EXPECT_EQ(last_of(x), 9);
  world.wait();
}

TEST_F(OneRank, RefusesAPlaceThatIsNoRank) {
  const auto x = filled(1, 7);
  const auto everywhere = world.replicate(rt.value<int>("everywhere"));
  EXPECT_THAT([&] { (void)world.acquire(read(x), mpi::on_rank(ranks)); }, throws("the cluster's ranks are"));
  EXPECT_THAT([&] { (void)world.acquire(read(x), mpi::least_traffic); },
              throws("on_rank() or on_owner_of()"));
  EXPECT_THAT([&] { (void)world.acquire(read(x), on_owner_of(everywhere)); }, throws("which is replicated"));
}

}  // namespace
}  // namespace sidus::test
