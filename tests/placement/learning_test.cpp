// What is learned of tasks and links.

#include <gtest/gtest.h>

#include <cmath>

#include "placement/test_bed.hpp"

namespace sidus::test {
namespace {

double expected_ns(test_bed& bed, std::string_view name, memory_id where, std::size_t bytes = 0) {
  return static_cast<double>(bed.places.expected_time(name, where, bytes).value_or(-1ns).count());
}

TEST(Learning, FirstCallsDoNotCountInWhicheverStreamsTheyCome) {
  for (const std::vector<int>& run_ms : {std::vector{100, 100, 100, 100, 1}, {100, 1, 1, 1, 100, 100, 100}}) {
    test_bed bed;
    bed.allowed = device_only;
    for (const int took : run_ms) {
      EXPECT_LE(expected_ns(bed, "step", device), 1e6);
      bed.repeat(1, "step", 0ms, took * 1ms);
    }
    EXPECT_EQ(expected_ns(bed, "step", device), 1e6);
  }
}

TEST(Learning, OutliersAreIgnoredUntilTheyLast) {
  test_bed bed;
  bed.allowed = cpus_only;
  for (const nanoseconds odd : {nanoseconds(1s), nanoseconds(1us)}) {
    bed.repeat(10, "step", 1ms, {});
    bed.repeat(3, "step", odd, {});
    EXPECT_EQ(expected_ns(bed, "step", host), 1e6);
  }
  bed.repeat(4, "step", 1s, {});
  EXPECT_EQ(expected_ns(bed, "step", host), 1e9);
}

TEST(Learning, EachListOfSizesHasItsOwnHistory) {
  test_bed bed;
  const detail::use small{&bed.value(kib), mode::read}, large{&bed.value(mib), mode::read};
  bed.teach("step", 1ms, 1ms, {small, large});
  bed.teach("step", 3ms, 1ms, {large, small});
  EXPECT_EQ(bed.places.expected_time(bed.task("step", {small, large}), host), 1ms);
  EXPECT_EQ(bed.places.expected_time(bed.task("step", {large, small}), host), 3ms);
  EXPECT_EQ(expected_ns(bed, "step", host, mib + kib), 2e6);
}

TEST(Learning, ThreeSizesPredictOthersWithinReachWhichThenNeedNoTrial) {
  test_bed bed;
  const auto teach = [&](std::size_t side) {
    bed.teach("step", side * side * side * 1ns, side * side * 1ns, {{&bed.value(side * side), mode::write}});
  };
  teach(16);
  teach(32);
  EXPECT_EQ(expected_ns(bed, "step", host, 576), -1);
  teach(64);
  for (const std::size_t side : {24U, 128U}) {
    EXPECT_NEAR(expected_ns(bed, "step", host, side * side) / std::pow(side, 3), 1, 0.02);
    EXPECT_NEAR(expected_ns(bed, "step", device, side * side) / std::pow(side, 2), 1, 0.02);
  }
  EXPECT_EQ(expected_ns(bed, "step", host, 1024 * mib), -1);
  EXPECT_EQ(bed.repeat(20, "step", 110us, 2300ns, {{&bed.value(2304), mode::write}}), 0);
}

TEST(Learning, OneBadSizeDoesNotSpoilAPrediction) {
  const std::vector<detail::sized_figure> known{{1e3, 1}, {2e3, 2}, {4e3, 400}, {8e3, 8}, {16e3, 16}};
  EXPECT_NEAR(detail::regress(known, 5e3).value_or(0), 5, 0.1);
}

TEST(Learning, ANameOrASizeForEachTaskFillsABoundedTableThatStillLearns) {
  for (const bool own_names : {false, true}) {
    test_bed bed;
    bed.allowed = cpus_only;
    std::vector<node*> tasks;
    for (std::size_t i = 0; i != 30'000; ++i) {
      tasks.push_back(own_names ? &bed.task(std::to_string(i))
                                : &bed.task("step", {{&bed.value(mib + i), mode::write}}));
    }
    const detail::task_model* shared = nullptr;
    for (std::size_t i = 0; i != tasks.size(); ++i) {
      ASSERT_TRUE(bed.places.place(*tasks[i]));
      if (i == 5000) shared = tasks[i]->model->history;
      if (i > 5000) {
        ASSERT_EQ(tasks[i]->model->history, shared);
      }
      ASSERT_TRUE(bed.places.finished(*tasks[i], 1ms).empty());
    }
    EXPECT_EQ(bed.places.expected_time(*tasks.back(), host), 1ms);
  }
}

TEST(Learning, EachDirectionOfALinkGetsItsLatencyAndBandwidth) {
  test_bed bed(4, {gpu(), gpu("other")});
  for (int round = 0; round != 40; ++round) {
    for (const std::size_t bytes : {4 * kib, mib}) {
      bed.places.observe_copy(device, host, bytes, round == 30 ? 1s : 50us + bytes * 1ns / 2);
      bed.places.observe_copy(host, second_device, bytes, 3us + bytes * 1ns / 50);
    }
  }
  const auto expect_link = [&](memory_id from, memory_id to, double latency_ns, double ns_per_byte) {
    const detail::link_cost cost = bed.places.link(from, to).value_or(detail::link_cost{});
    EXPECT_NEAR(cost.latency_ns / latency_ns, 1, 0.02);
    EXPECT_NEAR(cost.ns_per_byte / ns_per_byte, 1, 0.02);
  };
  expect_link(device, host, 50e3, 0.5);
  expect_link(host, second_device, 3e3, 0.02);
  expect_link(device, second_device, 53e3, 0.52);
  EXPECT_FALSE(bed.places.link(host, device));
  EXPECT_FALSE(bed.places.link(second_device, device));

  bed.places.set_link(device, second_device, {1e3, 0.005});
  expect_link(device, second_device, 1e3, 0.005);
}

class StaleModel : public testing::Test {
 protected:
  /// Returns how many tasks went to the CPUs.
  int run(int count, nanoseconds on_cpu, nanoseconds on_device) {
    return test_bed(4, {gpu()}, {.model_directory = store.path}).repeat(count, "step", on_cpu, on_device);
  }
  void teach(nanoseconds on_cpu, nanoseconds on_device) {
    test_bed(4, {gpu()}, {.model_directory = store.path}).teach("step", on_cpu, on_device);
  }

  scratch_directory store;
};

TEST_F(StaleModel, APlaceThatHasBecomeSlowIsSoonLeft) {
  teach(1ms, 10us);
  EXPECT_GT(run(100, 1ms, 50ms), 90);
  teach(10us, 1ms);
  EXPECT_LT(run(100, 50ms, 1ms), 6);
}

TEST_F(StaleModel, APlaceThatWasSlowIsCheckedAgain) {
  teach(1ms, 8ms);
  EXPECT_LT(run(100, 1ms, 10us), 6);
  teach(8ms, 1ms);
  EXPECT_GT(run(100, 10us, 1ms), 90);
}

TEST_F(StaleModel, AVerySlowPlaceIsCheckedOnceEnoughRunsHavePaidForIt) {
  teach(200ms, 10ms);
  EXPECT_EQ(run(500, 10us, 10ms), 0);
  int on_cpus = 0;
  for (int later = 0; later != 6; ++later) on_cpus = run(500, 10us, 10ms);
  EXPECT_GT(on_cpus, 490);
}

TEST_F(StaleModel, ABurstIsNotCommittedOnTheWordOfTheStore) {
  teach(10us, 10ms);
  test_bed bed(4, {gpu()}, {.model_directory = store.path});
  int placed = 0;
  for (int i = 0; i != 1000; ++i) placed += bed.places.place(bed.task("step")) ? 1 : 0;
  EXPECT_LT(placed, 16);
}

}  // namespace
}  // namespace sidus::test
