// Recordings across ranks.

#include "mpi/fixture.hpp"
#include "replay/cells.hpp"
#include "runtime/engine.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

constexpr std::size_t cells_per_rank = 5;

struct spread_cells {
  spread_cells(runtime& rt, mpi::cluster& ranks)
      : world(ranks), width(cells_per_rank * static_cast<std::size_t>(ranks.size())) {
    for (std::size_t index = 0; index != 2 * width; ++index) {
      cells.push_back(
          world.distribute(rt.vector<word>("cell", 1), static_cast<int>(index % width / cells_per_rank)));
      world.submit("start", write(cells.back()), [](auto cell) { cell[0] = 1; });
    }
  }
  std::vector<word> values() {
    std::vector<word> all;
    all.reserve(cells.size());
    for (const auto& each : cells) all.push_back(world.acquire(read(each))[0]);
    return all;
  }

  mpi::cluster& world;
  const std::size_t width;
  std::vector<mpi::distributed<word, 1>> cells;
};

class RecordedRanks : public in_cluster {
 protected:
  [[nodiscard]] std::uint64_t submitted_here() {
    return detail::door::inside(rt)->threads().mine().submitted;
  }
  [[nodiscard]] static bool workers_may_send() {
    int level = 0;
    MPI_Query_thread(&level);
    return level >= MPI_THREAD_SERIALIZED;
  }
};

TEST_F(RecordedRanks, ReplayAStencilBetweenOrdinaryRounds) {
  spread_cells ring(rt, world);
  const recording round = world.record([&] { submit_cell_round(world, ring.cells, bodies::cpu); });
  world.replay(round, 5);
  submit_cell_round(world, ring.cells, bodies::cpu);
  EXPECT_EQ(ring.values(), cells_after(ring.width, 6));
  const std::uint64_t before = submitted_here();
  world.replay(round, 300);
  if (workers_may_send()) {
    EXPECT_LT(submitted_here() - before, 300U) << "the rounds have not run in lanes";
  }
  submit_cell_round(world, ring.cells, bodies::cpu);
  world.replay(round, 50);
  EXPECT_EQ(ring.values(), cells_after(ring.width, 357));
  world.wait();
}

TEST_F(RecordedRanks, CarryAFailureToEveryRankThatDependsOnIt) {
  spread_cells ring(rt, world);
  const auto count = world.distribute(rt.value<int>("count"), 0);
  const auto apart = world.distribute(rt.value<int>("apart"), ranks - 1);
  for (const auto* each : {&count, &apart}) world.submit("zero", write(*each), [](int& value) { value = 0; });
  world.replay(world.record([&] {
    submit_cell_round(world, ring.cells, bodies::cpu);
    world.submit("fragile", read_write(count), read_write(ring.cells[0]), [](int& rounds, auto) {
      if (++rounds == 40) throw std::runtime_error("at 40");
    });
    world.submit("apart", read_write(apart), [](int& rounds) { ++rounds; });
  }),
               100);
  EXPECT_THAT([&] { world.wait(); }, throws<task_error>("\"fragile\" failed: at 40"));
  EXPECT_THAT([&] { (void)world.acquire(read(ring.cells.back())); }, throws<task_error>("at 40"));
  EXPECT_EQ(*world.acquire(read(apart)), 100);
}

TEST_F(RecordedRanks, ReduceAndStopTogether) {
  const auto total = world.distribute(rt.value<int>("total"), 0);
  const auto grand = world.distribute(rt.value<int>("grand"), ranks - 1);
  const auto enough = world.distribute(rt.value<bool>("enough"), ranks - 1);
  const reduction<int> sum(0, std::plus{});
  world.submit("zero", write(grand), [](int& value) { value = 0; });
  const recording round = world.record([&] {
    world.discard(total);
    for (int rank = 0; rank != ranks; ++rank)
      world.submit("add", reduce(total, sum), mpi::on_rank(rank), [](int& value) { value += 2; });
    world.submit(
        "judge", read(total), read_write(grand), write(enough),
        [goal = 60 * ranks](const int& part, int& all, bool& stop) { stop = (all += part) >= goal; });
  });
  EXPECT_EQ(world.replay(round, until(enough, 100)), 30U);
  world.replay(round, 40);
  EXPECT_EQ(*world.acquire(read(grand)), 140 * ranks);
  world.wait();
}

TEST_F(RecordedRanks, KeepTheProgramsOwnMessages) {
  std::array<int, 2> homes{me, 0};
  const auto mine = rt.value("mine", homes[0]);
  const auto theirs = rt.value("theirs", homes[1]);
  world.replay(world.record([&] {
    world.send_detached(mine, next, 7);
    world.receive_detached(theirs, previous, 7);
    rt.submit("take", read(theirs), write(mine), [](const int& got, int& kept) { kept = got + 100; });
  }),
               20 * static_cast<std::size_t>(ranks));
  world.wait();
  EXPECT_EQ(homes[0], me + 2000 * ranks);
}

TEST_F(RecordedRanks, RefuseWhatARoundCannotKeepAndARoundWhoseDataHasMoved) {
  spread_cells ring(rt, world);
  const auto refuses = [&](const char* text, const std::function<void()>& call) {
    EXPECT_THAT([&] { (void)world.record(call); }, throws(text, "cannot be recorded"));
  };
  refuses("a wait", [&] { world.wait(); });
  refuses("a wait", [&] { (void)world.acquire(read(ring.cells[0])); });
  refuses("migrate", [&] { world.migrate(ring.cells[0], next); });
  const auto submit_round = [&] { submit_cell_round(world, ring.cells, bodies::cpu); };
  EXPECT_THAT([&] { (void)rt.record(submit_round); }, throws("only that cluster's record()"));
  const recording round = world.record(submit_round);
  EXPECT_THAT([&] { rt.replay(round); }, throws("a cluster has made this recording"));
  world.migrate(ring.cells[0], ranks - 1);
  EXPECT_THAT([&] { world.replay(round); }, throws("data has moved"));
  world.wait();
}

TEST(RecordedDevices, StartATotalThatWasDiscardedAtTheEndOfTheRound) {
  simulation devices;
  const std::unique_ptr<runtime> rt = simulate(devices, {.cpu_workers = 1});
  mpi::cluster world(*rt);
  spread_cells ring(*rt, world);
  const auto total = world.distribute(rt->vector<word>("total", 1), 0);
  const reduction<word> sum(0, std::plus{});
  const auto submit_round = [&] {
    for (const word salt : {1U, 3U})
      blend(world, bodies::cuda, reduce(total, sum), read(ring.cells[0]), read(ring.cells[0]), salt);
    blend(world, bodies::cuda, write(ring.cells[1]), read(total), read(total), 0);
    world.discard(total);
  };
  world.replay(world.record(submit_round), 10);
  EXPECT_EQ(world.acquire(read(ring.cells[1]))[0], 80 * 38U);
  world.wait();
}

TEST(RecordedDevices, PutTheTasksThatStayOnARankInGraphs) {
  simulation devices;
  const std::unique_ptr<runtime> rt = simulate(devices, {.cpu_workers = 1});
  mpi::cluster world(*rt);
  spread_cells ring(*rt, world);
  const recording round = world.record([&] { submit_cell_round(world, ring.cells, bodies::cuda); });
  world.replay(round, 30);
  submit_cell_round(world, ring.cells, bodies::cpu);
  world.replay(round, 9);
  EXPECT_EQ(ring.values(), cells_after(ring.width, 40));
  EXPECT_GE(round.tasks_in_graphs(), world.size() == 1 ? 10U : 4U);
  world.wait();
}

}  // namespace
}  // namespace sidus::test
