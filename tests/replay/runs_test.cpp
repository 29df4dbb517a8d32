// Recorded device tasks, on every driver.

#include "replay/cells.hpp"
#include "support/helpers.hpp"
#include "support/machines.hpp"

namespace sidus::test {
namespace {

class Runs : public on_machine {
 protected:
  [[nodiscard]] static std::size_t if_graphs(std::size_t tasks) {
    return device() == bodies::cuda ? tasks : 0;
  }
  [[nodiscard]] bool has_one_device() const {
    return rt->workers(processor::cuda) + rt->workers(processor::opencl) == 1;
  }
};

TEST_P(Runs, GiveTheResultOfTheirTasksAndBecomeGraphs) {
  cell_ring ring(*rt, 5);
  rt->wait();
  const std::uint64_t before = rt->counters().tasks_finished;
  const recording round = rt->record([&] { submit_cell_round(*rt, ring.cells, device()); });
  rt->replay(round, 20);
  submit_cell_round(*rt, ring.cells, bodies::cpu);
  rt->replay(round, 9);
  rt->wait();
  EXPECT_EQ(ring.values, cells_after(5, 30));
  EXPECT_EQ(rt->counters().tasks_finished - before, 300U);
  if (has_one_device()) {
    EXPECT_EQ(round.tasks_in_graphs(), if_graphs(10));
  }
}

TEST_P(Runs, MixWithCpuTasksAndWithTasksThatMayRunAnywhere) {
  cell_ring ring(*rt, 5);
  const auto submit_round = [&] {
    for (const bodies where : {device(), bodies::cpu, bodies::all}) submit_cell_round(*rt, ring.cells, where);
  };
  const recording round = rt->record(submit_round, graphs::never);
  rt->replay(round, 25);
  rt->wait();
  EXPECT_EQ(ring.values, cells_after(5, 75));
  EXPECT_EQ(round.tasks_in_graphs(), 0U);
}

TEST_P(Runs, StartAndAddUpReductions) {
  std::array<word, 3> homes{1, 0, 0};
  const auto one = rt->vector("one", homes.data(), 1);
  const auto running = rt->vector("running", &homes[1], 1);
  const auto out = rt->vector("out", &homes[2], 1);
  const auto fresh = rt->vector<word>("fresh", 1);
  const reduction<word> sum(0, std::plus{});
  const auto submit_round = [&] {
    rt->discard(fresh);
    for (const auto* total : {&fresh, &running, &fresh})
      blend(*rt, device(), reduce(*total, sum), read(one), read(one), 2);
    blend(*rt, device(), write(out), read(fresh), read(running), 0);
  };
  const recording round = rt->record(submit_round);
  rt->replay(round, 20);
  rt->discard(running);
  rt->replay(round, 10);
  rt->wait();
  EXPECT_EQ(homes[2], 80 * 31 + 400 * 7U);
  if (has_one_device()) {
    EXPECT_EQ(round.tasks_in_graphs(), if_graphs(4));
  }
}

TEST_P(Runs, SkipOnlyTheTasksThatReadAFailedValue) {
  cell_ring ring(*rt, 3);
  const auto& cells = ring.cells;
  const recording round = rt->record([&] {
    blend(*rt, device(), write(cells[1]), read(cells[0]), read(cells[0]), 0);
    blend(*rt, device(), read_write(cells[2]), read(cells[1]), read(cells[1]), 0);
    blend(*rt, device(), write(cells[3]), read(cells[4]), read(cells[4]), 5);
    blend(*rt, device(), write(cells[1]), read(cells[3]), read(cells[3]), 0);
  });
  rt->replay(round, 10);
  rt->submit("break", write(cells[0]), [](auto) { throw std::runtime_error("on purpose"); });
  rt->submit("change", write(cells[4]), [](auto cell) { cell[0] = 2; });
  rt->replay(round, 3);
  EXPECT_THAT([&] { rt->wait(); }, throws<task_error>("on purpose"));
  EXPECT_THAT([&] { (void)rt->acquire(read(cells[2])); }, throws<task_error>("on purpose"));
  EXPECT_EQ(rt->acquire(read(cells[1]))[0], 81 * 38U);
}

TEST_P(Runs, AreCancelled) {
  cell_ring ring(*rt, 3);
  const recording round = rt->record([&] { submit_cell_round(*rt, ring.cells, device()); });
  rt->replay(round, 10);
  rt->wait();
  rt->cancel();
  rt->replay(round, 10);
  EXPECT_THAT([&] { rt->wait(); }, throws<task_error>("cancelled"));
  EXPECT_EQ(rt->counters().tasks_failed, 60U);
}

TEST_P(Runs, FollowTheirDataThroughEviction) {
  constexpr std::size_t words = 16 << 10;
  settings wanted{.cpu_workers = 1};
  wanted.cuda_memory = wanted.opencl_memory = {{10 * words * sizeof(word)}};
  restart(wanted);
  const auto run = [&](bodies where, bool records) {
    std::vector<std::vector<word>> homes(14, std::vector<word>(words, 3));
    std::vector<handle<word, 1>> tiles;
    tiles.reserve(homes.size());
    for (std::vector<word>& each : homes) tiles.push_back(rt->vector("tile", each));
    const auto submit_round = [&] {
      for (std::size_t at = 0; at != 2 * tiles.size(); ++at) {
        const auto& before = tiles[(at / 2 + 1) % tiles.size()];
        blend(*rt, where, read_write(tiles[at / 2]), read(before), read(before), 1);
      }
    };
    for (int round = 0; !records && round != 20; ++round) submit_round();
    if (records) rt->replay(rt->record(submit_round), 20);
    tiles.clear();
    return homes;
  };
  EXPECT_TRUE(run(device(), true) == run(bodies::cpu, false));
}

SIDUS_ON_EVERY_MACHINE(Runs);

TEST(SimulatedRuns, CallABodyAgainOnlyIfItCannotBeCapturedOrABufferHasMoved) {
  simulation world;
  const std::unique_ptr<runtime> rt = simulate(world, {.cpu_workers = 1});
  int home = 0;
  const handle<int, 0> x = rt->value("x", home);
  std::array<std::atomic<int>, 5> calls{};
  const recording round = rt->record([&] {
    for (std::size_t index = 0; index != calls.size(); ++index) {
      rt->submit("add", read_write(x), on_cuda([&calls, index](cuda_queue& queue, auto value) {
                   // The fourth call is the capture's, and the fifth the search for what has spoiled that.
                   if (const int call = ++calls[index]; index == 2 && (call == 4 || call == 5))
                     throw error("not now");
                   static_cast<simulated_queue&>(queue).enqueue([at = value.data()] { ++*at; });
                 }));
    }
  });
  rt->replay(round, 100);
  rt->wait();
  EXPECT_EQ(home, 500);
  EXPECT_EQ(round.tasks_in_graphs(), 4U);
  EXPECT_LT(calls[0], 10);
  EXPECT_GE(calls[2], 100);
}

TEST(SimulatedRuns, LeaveOutABodyThatSubmits) {
  simulation world;
  const std::unique_ptr<runtime> rt = simulate(world, {.cpu_workers = 1});
  std::uint64_t home = 0;
  const auto x = rt->value("x", home);
  const auto submit_round = [&] {
    rt->submit("parent", read_write(x), on_cuda([&](cuda_queue&, auto) {
                 rt->submit("add", read_write(x), [](std::uint64_t& value) { ++value; });
               }));
    rt->submit("double", read_write(x), on_cuda([](cuda_queue& queue, auto value) {
                 static_cast<simulated_queue&>(queue).enqueue([at = value.data()] { *at *= 2; });
               }));
  };
  rt->replay(rt->record(submit_round), 20);
  rt->wait();
  EXPECT_EQ(home, (2U << 20) - 2);
}

TEST(SimulatedRuns, NameTheTaskWhoseBodyThrows) {
  simulation world;
  const std::unique_ptr<runtime> rt = simulate(world, {.cpu_workers = 1});
  cell_ring ring(*rt, 2);
  std::atomic<int> calls{0};
  const auto submit_round = [&] {
    blend(*rt, bodies::cuda, write(ring.cells[0]), read(ring.cells[1]), read(ring.cells[1]), 0);
    rt->submit("fragile", read_write(ring.cells[2]), on_cuda([&calls](cuda_queue&, auto) {
                 if (++calls == 7) throw std::runtime_error("at 7");
               }));
  };
  rt->replay(rt->record(submit_round, graphs::never), 10);
  EXPECT_THAT([&] { rt->wait(); }, throws<task_error>("task \"fragile\" failed: at 7"));
  EXPECT_EQ(calls, 7);
  EXPECT_EQ(rt->acquire(read(ring.cells[0]))[0], 38U);
}

}  // namespace
}  // namespace sidus::test
