// Rounds of short CPU tasks, which run in lanes.

#include "replay/cells.hpp"
#include "replay/lane_runner.hpp"
#include "replay/recording_registry.hpp"
#include "runtime/engine.hpp"
#include "support/helpers.hpp"

namespace sidus::test {
namespace {

/// Runs tasks in as many lanes as a test wants, whatever their times would suggest.
class forced_lanes : public detail::submitter<false, forced_lanes> {
 public:
  task submit_erased(const detail::submission& wanted) {
    schedule_.steps.push_back(
        {schedule_.owners.emplace_back(std::make_shared<detail::recorded_step>(wanted, nullptr)).get()});
    return {};
  }

  task run(runtime& rt, std::size_t lanes, std::size_t rounds) {
    std::vector<detail::lane_candidate> candidates;
    candidates.reserve(schedule_.steps.size());
    for (const detail::lane_step& step : schedule_.steps) candidates.push_back({step.uses()});
    schedule_.plan = detail::share_among_lanes(candidates, lanes);
    EXPECT_EQ(schedule_.plan.lanes.size(), lanes);
    return detail::run_in_lanes(detail::door::inside(rt)->recordings().parts(),
                                std::make_shared<detail::lane_schedule>(schedule_), rounds, {});
  }

 private:
  detail::lane_schedule schedule_;
};

TEST(Lanes, GiveTheResultOfOneTaskAfterAnotherWithAnyNumberOfWorkers) {
  for (const auto& [workers, lanes] : {std::pair(1, 1U), {1, 5U}, {2, 2U}, {3, 7U}, {8, 8U}}) {
    runtime rt(cpus(workers));
    cell_ring ring(rt, 11);
    forced_lanes round;
    submit_cell_round(round, ring.cells, bodies::cpu);
    round.run(rt, lanes, 300);
    round.run(rt, lanes, 1);
    rt.wait();
    EXPECT_EQ(ring.values, cells_after(11, 301)) << workers << " workers, " << lanes << " lanes";
  }
}

TEST(Lanes, AreWhatAReplayOfShortTasksUses) {
  runtime rt(cpus(2));
  cell_ring ring(rt, 8);
  const detail::thread_state& me = detail::door::inside(rt)->threads().mine();
  rt.replay(rt.record([&] { submit_cell_round(rt, ring.cells, bodies::cpu); }), 2000);
  EXPECT_LT(me.submitted, 100U);
  rt.wait();
  EXPECT_EQ(ring.values, cells_after(8, 2000));
  EXPECT_EQ(rt.counters().tasks_finished, 32000U);
}

TEST(Lanes, AreNotForABodyThatSubmits) {
  runtime rt(cpus(2));
  std::array<int, 2> homes{0, 1};
  const auto x = rt.value("x", homes[0]);
  const auto step = rt.value("step", homes[1]);
  const auto submit_round = [&] {
    rt.submit("parent", read_write(x), read(step), [&](int&, const int&) {
      rt.submit("add", read_write(x), read(step), [](int& value, const int& added) { value += added; });
    });
  };
  rt.replay(rt.record(submit_round), 1000);
  EXPECT_GE(detail::door::inside(rt)->threads().mine().submitted, 1000U);
  rt.wait();
  EXPECT_EQ(homes[0], 1000);
}

class TwoLanes : public testing::Test {
 protected:
  TwoLanes() {
    for (int& each : homes) values.push_back(rt.value("value", each));
  }
  runtime rt{cpus(2)};
  std::array<int, 4> homes{};
  std::vector<handle<int, 0>> values;
  forced_lanes round;
};

TEST_F(TwoLanes, FailOnlyWhatDependsOnAFailure) {
  round.submit("count", read_write(values[0]), [](int& count) { ++count; });
  round.submit("fragile", read_write(values[1]), [](int& count) {
    if (++count == 50) throw std::runtime_error("at 50");
  });
  round.submit("now and then", read(values[0]), write(values[2]), [](const int& count, int& copy) {
    if (count % 10 == 3) throw std::runtime_error("at a 3");
    copy = count;
  });
  round.submit("follow", read(values[1]), read_write(values[3]), [](const int&, int& count) { ++count; });
  round.run(rt, 2, 200);
  EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("lanes_test.cpp", "failed: at "));
  EXPECT_EQ(*rt.acquire(read(values[0])), 200);
  EXPECT_EQ(*rt.acquire(read(values[2])), 200);
  EXPECT_THAT([&] { (void)rt.acquire(read(values[3])); }, throws<task_error>("\"fragile\" failed: at 50"));
  EXPECT_EQ(homes[3], 49);
}

TEST_F(TwoLanes, StopCallingBodiesOnceCancelled) {
  round.submit("cancel", read_write(values[0]), [&](int& count) {
    if (++count == 20) rt.cancel();
  });
  round.submit("other", read_write(values[1]), [](int& count) { ++count; });
  round.run(rt, 2, 500);
  EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("cancelled"));
  EXPECT_EQ(homes[0], 20);
}

TEST_F(TwoLanes, WaitForWhatABodySubmitsOrSpawns) {
  for (const std::size_t index : {0U, 1U}) {
    round.submit("parent", read_write(values[index]), [&, index](int& count) {
      if (count % 7 == 0) {
        rt.submit("child", read_write(values[index]), [](int& same) { ++same; });
      } else {
        count += rt.spawn("call", [] { return 1; }).get();
      }
    });
  }
  round.submit("check", read(values[0]), read(values[1]), read_write(values[2]),
               [](const int& a, const int& b, int& agreed) { agreed += a == b && a == agreed + 1 ? 1 : 0; });
  round.run(rt, 2, 200);
  rt.wait();
  EXPECT_EQ(homes, (std::array{200, 200, 200, 0}));
}

TEST_F(TwoLanes, LetOtherTasksRunAndObeyAPause) {
  std::atomic<bool> has_run{false};
  std::atomic<int> calls{0};
  for (const std::size_t index : {0U, 1U}) {
    round.submit("count", read_write(values[index]), [&](int& count) {
      count += has_run ? 1 : 0;
      if (++calls == 10) rt.pause();
    });
  }
  const task turn = round.run(rt, 2, 200'000);
  spin_until([&] { return calls >= 10 && !detail::door::inside(rt)->threads().any_working(); });
  EXPECT_FALSE(turn.done());
  rt.submit("other", [&] { has_run = true; });
  rt.resume();
  rt.wait();
  EXPECT_GT(homes[0] + homes[1], 0);
}

}  // namespace
}  // namespace sidus::test
