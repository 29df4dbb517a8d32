// Partitioned data that changes its owner.

#include <algorithm>
#include <atomic>
#include <random>
#include <stdexcept>
#include <vector>

#include "mpi/fixture.hpp"
#include "support/machines.hpp"

namespace sidus::test {
namespace {

using cell = std::uint32_t;
using sheet = mpi::distributed<cell, 2>;

/// A random program on a matrix, three partitions and one that is nested, beside the same on plain memory.
class family_trial {
 public:
  family_trial(runtime& rt, mpi::cluster& world, unsigned seed, bodies device = bodies::cpu)
      : world_(world),
        device_(device),
        random_(seed),
        side_(seed % 2 == 0 ? 6 : 48),
        model_(side_ * side_),
        whole_(world.distribute(rt.matrix<cell>("whole", side_, side_), 0)) {
    cut_rows();
    columns_ = world.partition(whole_, split::columns(2));
    if (below(2) == 0) world.migrate(whole_, any_rank());
    overwrite({whole_, 0, 0});
  }

  void run() {
    for (int count = 0; count != 100; ++count) step();
    look({whole_, 0, 0}, {whole_, 0, 0});
    world_.wait();
    EXPECT_EQ(wrong_, 0);
  }

 private:
  struct region {
    mpi::distributed_ref<cell, 2> data;
    std::size_t row, column;
  };

  void step() {
    const region on = any_region();
    switch (below(12)) {
      case 0: return overwrite(on);
      case 1: return blend_with_itself(on);
      case 2: return update(on);
      case 3: return contribute(on);
      case 4: return edit_on_host(on);
      case 5:
      case 6: return world_.migrate(on.data, any_rank());
      case 7: return world_.migrate(whole_, any_rank());
      case 8: return below(2) == 0 ? world_.flush(on.data) : world_.broadcast(on.data);
      case 9: return below(3) == 0 ? cut_rows() : world_.flush();
      default: return look(on, any_region());
    }
  }

  std::size_t below(std::size_t count) { return random_() % count; }
  int any_rank() { return static_cast<int>(below(static_cast<std::size_t>(world_.size()))); }
  region any_region() {
    const std::size_t kind = below(4), index = below(6);
    if (kind == 0) return {whole_, 0, 0};
    if (kind == 1) return {rows_[index % 3], rows_.start(index % 3), 0};
    if (kind == 2) return {columns_[index % 2], 0, columns_.start(index % 2, 1)};
    return {nested_[index % 2], rows_.start(1), nested_.start(index % 2, 1)};
  }
  void cut_rows() {
    if (below(2) == 0) nested_ = {};
    rows_ = world_.partition(whole_, split::rows(3));
    if (below(2) == 0) world_.migrate(rows_[1], any_rank());
    nested_ = world_.partition(rows_[1], split::columns(2));
  }

  view<cell, 2> modelled(const region& on) {
    return {&model_[on.row + on.column * side_], {on.data.extent(0), on.data.extent(1)}, {1, side_}};
  }
  /// to = keep * to + something of the cell's own.
  auto change(cell keep) {
    return [keep, salt = static_cast<cell>(random_())](view<cell, 2> to) {
      for (std::size_t at = 0; at != to.size(); ++at) {
        cell& one = to(at % to.rows(), at / to.rows());
        one = (keep != 0 ? keep * one : 0) + salt * static_cast<cell>(at + 1);
      }
    };
  }
  static std::vector<cell> packed(view<const cell, 2> from) {
    std::vector<cell> cells;
    for (std::size_t at = 0; at != from.size(); ++at)
      cells.push_back(from(at % from.rows(), at / from.rows()));
    return cells;
  }

  void overwrite(const region& on) {
    if (below(2) == 0) world_.discard(on.data);
    const auto body = change(0);
    body(modelled(on));
    world_.submit("set", write(on.data), body);
  }
  void update(const region& on) {
    const auto body = change(3);
    body(modelled(on));
    world_.submit("update", read_write(on.data), mpi::on_rank(below(2) == 0 ? any_rank() : on.data.owner()),
                  body);
  }
  void blend_with_itself(const region& on) {
    blend_on_host<2>(modelled(on), modelled(on), modelled(on), 1, 5);
    blend(world_, device_, read_write(on.data), read(on.data), read(on.data), 5);
  }
  void contribute(const region& on) {
    const auto body = change(1);
    body(modelled(on));
    world_.submit("add", reduce(on.data, sum_), mpi::on_rank(any_rank()), body);
  }
  void edit_on_host(const region& on) {
    const auto body = change(5);
    body(modelled(on));
    if (const auto held = world_.acquire(read_write(on.data), mpi::on_rank(any_rank()))) body(*held);
  }
  void look(const region& first, const region& second) {
    world_.submit("look", read(first.data), read(second.data), mpi::on_rank(any_rank()),
                  [this, one = packed(modelled(first)), other = packed(modelled(second))](auto a, auto b) {
                    if (packed(a) != one || packed(b) != other) ++wrong_;
                  });
  }

  mpi::cluster& world_;
  const bodies device_;
  std::mt19937 random_;
  const std::size_t side_;
  std::vector<cell> model_;
  const reduction<cell> sum_{0, std::plus{}};
  std::atomic<int> wrong_{0};
  sheet whole_;
  partitioned<sheet> rows_, columns_, nested_;
};

class Families : public in_cluster {
 protected:
  void fill(const mpi::distributed_ref<int>& part, int value) {
    world.submit("fill", write(part), [=](view<int> to) { std::ranges::fill(to, value); });
  }
  std::vector<int> values_of(const mpi::distributed_ref<int>& part) {
    const auto all = world.acquire(read(part));
    return {all.begin(), all.end()};
  }
};

TEST_F(Families, RandomProgramsGiveTheResultOfOneArray) {
  const auto first = static_cast<unsigned>(GTEST_FLAG_GET(random_seed));
  for (unsigned seed = first; seed != first + 6; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    family_trial(rt, world, seed).run();
  }
}

class FamiliesOnDevices : public on_machine {};

TEST_P(FamiliesOnDevices, RandomProgramsGiveTheResultOfOneArray) {
  const auto seed = static_cast<unsigned>(GTEST_FLAG_GET(random_seed));
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  mpi::cluster world(*rt);
  family_trial(*rt, world, seed, device()).run();
}

SIDUS_ON_EVERY_MACHINE(FamiliesOnDevices);

TEST_F(Families, ARootTakesItsChildrenAndItsMemoryAlong) {
  constexpr std::size_t length = 1 << 18, bytes = length * sizeof(int);
  const auto x = world.distribute(rt.vector<int>("x", length), 0);
  const auto parts = world.partition(x, split::blocks(4));
  fill(x, 1);
  world.migrate(x, 2);
  world.wait();
  EXPECT_EQ(parts[3].owner(), 2);
  EXPECT_EQ(rt.memories().front().used / bytes, me == 2 ? 1 : 0);
  const runtime_counters before = rt.counters();
  fill(parts[3], 5);
  if (const auto held = world.acquire(read(x), on_owner_of(x))) {
    EXPECT_EQ((*held)[0] + (*held)[length - 1], 6);
  }
  world.wait();
  EXPECT_EQ(rt.counters().messages_sent, before.messages_sent);
}

TEST_F(Families, AChildThatHasMovedTravelsOnlyWhenTheOtherSideNeedsANewValue) {
  std::vector<int> memory(4, 1);
  {
    const auto x = world.distribute(me == 0 ? rt.vector("x", memory) : rt.vector<int>("x", 4), 0);
    const auto parts = world.partition(x, split::blocks(2));
    world.migrate(parts[1], 1);
    EXPECT_EQ(parts[0].owner() + parts[1].owner(), 1);
    for (int round = 0; round != 3; ++round) fill(parts[1], round);
    for (int round = 0; round != 3; ++round) {
      world.submit("look", read(x), [](view<const int> all) { EXPECT_EQ(all[3], 2); });
      world.submit("look", read(parts[1]), [](view<const int> part) { EXPECT_EQ(part[1], 2); });
    }
    world.wait();
    EXPECT_EQ(rt.counters().messages_sent, me < 2 ? 1 : 0);
    fill(parts[1], 9);
  }
  world.wait();
  EXPECT_EQ(memory, (me == 0 ? std::vector{1, 1, 9, 9} : std::vector{1, 1, 1, 1}));
}

TEST_F(Families, ARecordingMayUseChildrenThatHaveMoved) {
  const auto x = world.distribute(rt.vector<int>("x", 2), 0);
  const auto parts = world.partition(x, split::blocks(2));
  fill(x, 1);
  world.migrate(x, 1);
  world.migrate(parts[1], 2);
  const recording round = world.record([&] {
    for (const auto& each : parts)
      world.submit("double", read_write(each), [](view<int> part) { part[0] *= 2; });
    world.submit("mix", read_write(x), [](view<int> all) { all[1] += all[0]; });
  });
  world.replay(round, 4);
  EXPECT_EQ(values_of(x), (std::vector{16, 80}));
}

TEST_F(Families, APieceThatHasFailedOrHasNoValueSpoilsNoOther) {
  const auto x = world.distribute(rt.vector<int>("x", 3), 0);
  const auto parts = world.partition(x, split::blocks(3));
  fill(parts[0], 4);
  world.submit("spoil", write(parts[1]), [](view<int> /*to*/) { throw std::runtime_error("spilt"); });
  world.migrate(x, 1);
  EXPECT_THAT([&] { world.wait(); }, throws<task_error>("spilt"));
  EXPECT_EQ(values_of(parts[0]), std::vector{4});
  fill(parts[1], 5);
  fill(parts[2], 6);
  EXPECT_EQ(values_of(x), (std::vector{4, 5, 6}));
}

TEST_F(Families, APieceWithOnlyPartOfAValueIsAnError) {
  const auto x = world.distribute(rt.vector<int>("x", 4), 0);
  const auto halves = world.partition(x, split::blocks(2));
  const auto quarters = world.partition(x, split::blocks(4));
  fill(quarters[0], 1);
  world.migrate(x, 1);
  EXPECT_THAT([&] { world.wait(); }, throws<task_error>("only part of it has a value"));
}

}  // namespace
}  // namespace sidus::test
