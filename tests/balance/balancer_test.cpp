// Rebalancing by measured times. No check depends on how long a real task takes.

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>
#include <vector>

#include "balance/hours.hpp"
#include "mpi/fixture.hpp"
#include "support/machines.hpp"

namespace sidus::test {
namespace {

class Balancer : public in_cluster {
 protected:
  using list = std::vector<mpi::distributed<int, 0>>;

  /// Each holds its index.
  list numbered(int count, int owner) {
    list made;
    for (int index = 0; index != count; ++index) {
      made.push_back(world.distribute(rt.value<int>("item"), owner));
      world.submit("set", write(made.back()), [=](int& to) { to = index; });
    }
    return made;
  }
  template <class Handles>
  static std::vector<int> owners_of(const Handles& handles) {
    std::vector<int> owners;
    owners.reserve(handles.size());
    for (const auto& each : handles) owners.push_back(each.owner());
    return owners;
  }
};

TEST_F(Balancer, SpreadsTheTimeThatTasksHaveTaken) {
  const list items = numbered(4 * ranks, 1);
  mpi::balancer balancer(world, items);
  for (const auto& each : items) {
    world.submit("work", read_write(each), [](int& value) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      value += 100;
    });
  }
  const mpi::load_report report = balancer.rebalance();
  EXPECT_TRUE(report.moved);
  EXPECT_DOUBLE_EQ(report.measured, ranks);
  EXPECT_LT(report.expected, ranks);
  const std::vector<int> owners = owners_of(items);
  EXPECT_TRUE(std::ranges::is_sorted(owners));
  EXPECT_NE(owners.front(), owners.back());
  for (int expected = 100; const auto& each : items) {
    const auto value = world.acquire(read(each));
    EXPECT_EQ(*value, expected++);
  }
  // Nothing has run since.
  EXPECT_FALSE(balancer.rebalance().moved);
}

TEST_F(Balancer, MovesCompanionsTogetherAndAddsTheirTimes) {
  const list first = numbered(2 * ranks, 0), second = numbered(2 * ranks, 0);
  mpi::balancer balancer(world, first, second);
  // One rank's share is in the first tile, and as much in each of the last ones.
  const auto share = [&](int index) { return index == 0 || index > ranks ? 1 : 0; };
  for (int index = 0; index != 2 * ranks; ++index)
    charge_hours((index == 0 ? first : second)[static_cast<std::size_t>(index)], share(index));
  EXPECT_NEAR(balancer.rebalance().expected, 1, 0.01);
  EXPECT_EQ(owners_of(first), owners_of(second));
  EXPECT_EQ(first.front().owner(), 0);
  for (int rank = 1; rank != ranks; ++rank)
    EXPECT_EQ(first[static_cast<std::size_t>(ranks + rank)].owner(), rank);
}

TEST_F(Balancer, MovesTheChildrenOfOneHandle) {
  const auto x = world.distribute(rt.vector<int>("x", 60), 0);
  const auto parts = world.partition(x, split::blocks(ranks));
  mpi::balancer balancer(world, parts);
  for (const auto& each : parts) charge_hours(each, 1);
  EXPECT_TRUE(balancer.rebalance().moved);
  for (const auto& each : parts)
    world.submit("sign", write(each), [&](view<int> to) { std::ranges::fill(to, me); });
  const auto all = world.acquire(read(x));
  for (int index = 0; index != 60; ++index) EXPECT_EQ(all(index), index * ranks / 60);
}

TEST_F(Balancer, CountsAChildsTasksForItsRoot) {
  std::vector<mpi::distributed<int>> roots;
  roots.push_back(world.distribute(rt.vector<int>("x", 4), 0));
  const auto parts = world.partition(roots[0], split::blocks(2));
  mpi::balancer balancer(world, roots);
  world.submit("work", write(parts[1]), [](view<int> to) {
    std::ranges::fill(to, 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  const mpi::load_report report = balancer.rebalance();
  EXPECT_DOUBLE_EQ(report.measured, ranks);
  EXPECT_FALSE(report.moved);  // One tile cannot be shared.
}

TEST_F(Balancer, AMatrixKeepsItsLoopsAfterItsTilesHaveMoved) {
  constexpr std::size_t n = 7;
  const std::array grids{world.matrix<int>("even", {n, n}, {1, 1}, mpi::blocked(ranks, 1)),
                         world.matrix<int>("odd", {n, n}, {1, 1}, mpi::blocked(ranks, 1))};
  mpi::balancer balancer(world, grids[0], grids[1]);
  world.for_each_tile(grids[0], {}, [&](std::size_t i, std::size_t j) {
    world.submit("set", write(grids[0](i, j)), [=](auto to) { to(0, 0) = static_cast<int>(i + n * j); });
  });
  // Each step shifts the cells along the diagonal.
  for (std::size_t step = 0; step != n; ++step) {
    const auto &from = grids[step % 2], &to = grids[1 - step % 2];
    world.for_each_tile(to, {1, 1, true}, [&](std::size_t i, std::size_t j) {
      world.submit("shift", write(to(i, j)), read(from((i + 1) % n, (j + 1) % n)),
                   [](auto a, auto b) { a(0, 0) = b(0, 0); });
      if (step % 2 == 0 && i < 2 + step && j >= step / 2) charge_hours(to(i, j), 1);
    });
    if (step % 2 != 0) continue;
    const mpi::load_report report = balancer.rebalance();
    EXPECT_LT(report.expected, 1.2);
    EXPECT_TRUE(report.moved || step != 0);
  }
  for (std::size_t at = 0; at != n * n; ++at) {
    const auto value = world.acquire(read(grids[n % 2](at % n, at / n)));
    EXPECT_EQ(value(0, 0), at);
  }
  world.wait();
}

TEST_F(Balancer, RefusesDataThatCannotMoveTogether) {
  list items = numbered(4, 0);
  const list fewer = numbered(3, 0), elsewhere = numbered(4, 1);
  list everywhere;
  everywhere.push_back(world.replicate(rt.value<int>("everywhere")));
  EXPECT_THAT([&] { const mpi::balancer refused(world, everywhere); }, throws("replicated"));
  EXPECT_THAT([&] { const mpi::balancer refused(world, items, fewer); }, throws("not as many"));
  EXPECT_THAT([&] { mpi::balancer(world, items, elsewhere).rebalance(); }, throws("other owners"));
  EXPECT_THAT([&] { mpi::balancer(world, std::span(items).first(me == 1 ? 2 : 4)).rebalance(); },
              throws("differ in"));
  mpi::balancer balancer(world, items);
  items.pop_back();
  EXPECT_THAT([&] { balancer.rebalance(); }, throws("has ended"));
}

class Meters : public on_machine {};

TEST_P(Meters, TimeOnlyTheTasksOfABalancersTilesWhereverTheyRun) {
  mpi::cluster world(*rt, MPI_COMM_SELF);
  std::vector<mpi::distributed<word>> tiles;
  tiles.push_back(world.distribute(rt->vector<word>("tile", 1000), 0));
  const auto other = world.distribute(rt->vector<word>("other", 1000), 0);
  for (const auto* each : {&std::as_const(tiles[0]), &other})
    world.submit("set", write(*each), [](view<word> to) { std::ranges::fill(to, 1); });
  const auto time_of = [&](const mpi::distributed<word>& data) {
    world.wait();
    const detail::time_meter& meter = detail::door::target(data)->meter;
    return (device() == bodies::cpu ? meter.cpu_ns : meter.device_ns).load();
  };
  const auto blend_into = [&](const auto& to, const auto& from) {
    blend(world, device(), read_write(to), read(from), read(from), 1);
  };
  blend_into(tiles[0], other);
  EXPECT_EQ(time_of(tiles[0]), 0);
  std::int64_t so_far = 0;
  {
    const mpi::balancer balancer(world, tiles);
    // Placement times only its first tasks, and then a sample.
    for (int round = 0; round != 40; ++round) {
      blend_into(tiles[0], other);
      EXPECT_GT(time_of(tiles[0]), so_far);
      so_far = time_of(tiles[0]);
    }
    blend_into(other, tiles[0]);
  }
  blend_into(tiles[0], other);
  EXPECT_EQ(time_of(tiles[0]), so_far);
  EXPECT_EQ(time_of(other), 0);
}

SIDUS_ON_EVERY_MACHINE(Meters);

}  // namespace
}  // namespace sidus::test
