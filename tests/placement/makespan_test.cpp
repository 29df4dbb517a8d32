// Whole programs in virtual time: both kinds together, against the better kind alone.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "placement/simulator.hpp"

namespace sidus::test {
namespace {

constexpr int cores = 15;
constexpr double core_flops_per_ns = 50;

/// The tasks and priorities of examples/cholesky, with `band` tiles below the diagonal. `lead` is how many
/// times faster than a core the device multiplies; it gains less on the other routines.
program cholesky(std::size_t tiles, std::size_t tile, double lead, std::size_t band = 1000) {
  program graph{.values = tiles * tiles, .value_bytes = tile * tile * sizeof(double)};
  const auto add = [&](const char* name, double flops, double most_lead, std::size_t row, std::size_t column,
                       std::vector<std::size_t> reads) {
    const double cpu_ns = flops * std::pow(tile, 3) / core_flops_per_ns;
    graph.jobs.push_back({name, std::move(reads), row * tiles + column,
                          static_cast<int>(2 * (row - column) + 3 * (tiles - row)), cpu_ns,
                          cpu_ns / std::min(lead, most_lead * static_cast<double>(tile) / 1024),
                          std::string_view(name) == "potrf" ? 1U : 0U});
  };
  for (std::size_t k = 0; k != tiles; ++k) {
    const std::size_t end = std::min(tiles, k + 1 + band);
    add("potrf", 1.0 / 3, 16, k, k, {});
    for (std::size_t i = k + 1; i != end; ++i) add("trsm", 1, 150, i, k, {k * tiles + k});
    for (std::size_t j = k + 1; j != end; ++j) {
      add("syrk", 1, 600, j, j, {j * tiles + k});
      for (std::size_t i = j + 1; i != end; ++i) add("gemm", 2, 1000, i, j, {i * tiles + k, j * tiles + k});
    }
  }
  return graph;
}

program independent(std::size_t count, std::size_t bytes, double cpu_ns, double device_ns) {
  program graph{.values = count, .value_bytes = bytes, .first_call_ns = 0};
  for (std::size_t i = 0; i != count; ++i) graph.jobs.push_back({"map", {}, i, 0, cpu_ns, device_ns});
  return graph;
}

outcome play_on(std::uint32_t allowed, const program& graph, const settings& wanted = {}) {
  test_bed bed(cores, {gpu()}, wanted);
  bed.allowed = allowed;
  return play(graph, bed);
}

double better_alone(const program& graph) {
  return std::min(play_on(cpus_only, graph).seconds, play_on(device_only, graph).seconds);
}

class CholeskyWithALeadOf : public testing::TestWithParam<double> {};
INSTANTIATE_TEST_SUITE_P(Makespan, CholeskyWithALeadOf, testing::Values(1, 3, 10, 30, 100, 300, 600, 1000));

TEST_P(CholeskyWithALeadOf, IsNoSlowerOnBothKindsWithOrWithoutStoredModels) {
  for (const double first_call_ns : {0.0, 20e6, 100e6}) {
    program graph = cholesky(32, 1024, GetParam());
    graph.first_call_ns = first_call_ns;
    const double alone = better_alone(graph);
    const scratch_directory store;
    for (const char* run : {"first", "second"}) {
      EXPECT_LE(play_on(anywhere, graph, {.model_directory = store.path}).seconds, 1.1 * alone)
          << run << " run, with first calls of " << first_call_ns << " ns";
    }
  }
}

TEST_P(CholeskyWithALeadOf, IsNoSlowerWhenOnlyTheCpusHaveBeenTimed) {
  const program graph = cholesky(32, 1024, GetParam());
  const double alone = better_alone(graph);
  const scratch_directory store;
  play_on(cpus_only, graph, {.model_directory = store.path});
  for (const char* run : {"first", "second"}) {
    EXPECT_LE(play_on(anywhere, graph, {.model_directory = store.path}).seconds, 1.1 * alone)
        << run << " run";
  }
}

TEST_P(CholeskyWithALeadOf, IsNoSlowerWhenOneTaskOnACoreOutlastsTheDeviceRun) {
  program graph = cholesky(16, 2048, GetParam());
  graph.first_call_ns = 20e6;
  const double alone = better_alone(graph);
  const scratch_directory store;
  // A device that is no faster than a core has run the first column before the queue can hide a trial.
  const double first_limit = GetParam() == 1 ? 1.35 : 1.1;
  EXPECT_LE(play_on(anywhere, graph, {.model_directory = store.path}).seconds, first_limit * alone);
  EXPECT_LE(play_on(anywhere, graph, {.model_directory = store.path}).seconds, 1.1 * alone);
}

TEST(Makespan, ADeviceThatMatchesTheCpusNearlyDoublesTheirSpeed) {
  const program graph = cholesky(32, 1024, cores);
  EXPECT_LT(play_on(anywhere, graph).seconds, 0.65 * better_alone(graph));
}

TEST(Makespan, SmallFactorisationsUseBothKindsWithOrWithoutStoredModels) {
  for (const program& graph : {cholesky(40, 256, 900, 1), cholesky(8, 256, 900, 4)}) {
    const scratch_directory store;
    for (int run = 0; run != 3; ++run) {
      const outcome both = play_on(anywhere, graph, {.model_directory = store.path});
      EXPECT_GT(both.cpu_tasks, 0);
      EXPECT_GT(both.device_tasks, 0);
    }
  }
}

TEST(Makespan, ManyIndependentTasksAreSharedByTheSpeedOfEachKind) {
  const program graph = independent(4000, 64 * kib, 3e6, 3e6 / cores);
  EXPECT_LT(play_on(anywhere, graph).seconds, 0.6 * better_alone(graph));
}

TEST(Makespan, AFewHundredLargeProductsNeverWaitForACore) {
  const program graph = independent(300, 96 * mib, 1.6e9, 2e6);
  EXPECT_EQ(play_on(anywhere, graph).cpu_tasks, 0);
}

TEST(Makespan, TinyTasksGoToTheCpus) {
  const outcome both = play_on(anywhere, independent(5000, 8, 200, 2000));
  EXPECT_GT(both.cpu_tasks, 4900);
}

TEST(Makespan, CheapBodiesStayWithTheirDataOnTheHost) {
  const program graph = independent(2000, 8 * mib, 400e3, 10e3);
  const outcome both = play_on(anywhere, graph);
  EXPECT_GT(both.cpu_tasks, 1600);
  EXPECT_LT(both.seconds, 1.1 * better_alone(graph));
}

}  // namespace
}  // namespace sidus::test
