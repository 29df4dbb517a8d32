// Traces of several ranks. Rank 0 reads them.

#include <sidus/mpi.hpp>

#include "support/helpers.hpp"
#include "trace/support.hpp"

namespace sidus::test {
namespace {

class TracedRanks : public testing::Test {
 protected:
  TracedRanks() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Bcast(path.data(), static_cast<int>(path.size()), MPI_CHAR, 0, MPI_COMM_WORLD);
    wanted.trace = path;
  }

  /// Returns whether this rank is to read the trace.
  template <class Program>
  bool trace(Program program) {
    {
      runtime rt(wanted);
      mpi::cluster world(rt);
      program(rt, world);
      world.wait();
      counts = rt.counters();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return rank == 0;
  }

  /// A value of this length grows on each rank in turn.
  bool trace_relay_race(std::size_t length) {
    return trace([&](runtime& rt, mpi::cluster& world) {
      auto held = world.distribute(rt.vector<char>("baton", length), 0);
      world.submit("leg 0", write(held), [](view<char> to) { std::ranges::fill(to, 1); });
      for (int leg = 1; leg != size; ++leg) {
        auto next = world.distribute(rt.vector<char>("baton", length), leg);
        world.submit("leg " + std::to_string(leg), read(held), write(next),
                     [](view<const char> from, view<char> to) { std::ranges::copy(from, to.begin()); });
        held = std::move(next);
      }
    });
  }

  scratch_directory own_directory;
  std::string path = own_directory.path;
  settings wanted = cpus(1);
  int rank = 0;
  int size = 0;
  runtime_counters counts;
};

TEST_F(TracedRanks, SmallAndLargeMessagesJoinTheRanksGraphsAndGetArrows) {
  for (const std::size_t length : {8U, 3U << 20}) {
    const bool reads = trace_relay_race(length);
    EXPECT_EQ(counts.messages_sent, rank + 1 != size ? 1 : 0);
    EXPECT_EQ(counts.bytes_received, rank != 0 ? length : 0);
    if (reads) {
      const opened_run traced(path);
      EXPECT_THAT(traced.caveats(), testing::IsEmpty());
      EXPECT_EQ(traced.found.critical_path.size(), size);
      EXPECT_EQ(traced.found.message_bytes, length * static_cast<std::size_t>(size - 1));
      EXPECT_THAT(traced.edges(), testing::IsSupersetOf({"leg 0 -> leg 1", "leg 1 -> leg 2"}));
      const auto starts = traced.events("s");
      const auto ends = traced.events("f");
      ASSERT_EQ(starts.size(), size - 1);
      for (std::size_t hop = 0; hop != starts.size(); ++hop) {
        EXPECT_EQ(starts[hop]["pid"], hop + 1);
        EXPECT_EQ(ends.at(hop)["pid"], hop + 2);
        EXPECT_GT(traced.run.messages[hop].length(), 0);
        EXPECT_EQ(traced.run.texts[traced.run.messages[hop].name], "baton");
      }
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST_F(TracedRanks, ARelayedValueStillLeadsBackToItsWriter) {
  wanted.tree_readers = 2;
  const bool reads = trace([&](runtime& rt, mpi::cluster& world) {
    gate submitted;
    const auto shared = world.distribute(rt.value<int>("shared"), 0);
    world.submit("write", write(shared), [&](int& value) {
      submitted.pass();
      value = 1;
    });
    for (int reader = 1; reader != size; ++reader)
      world.submit("read", read(shared), mpi::on_rank(reader), [](int /*value*/) {});
    submitted.open();
    world.wait();
  });
  if (!reads) return;
  const opened_run traced(path);
  EXPECT_EQ(traced.edges().count("write -> read"), size - 1);
  EXPECT_THAT(traced.found.traffic,
              testing::Contains(testing::Field(&traces::traffic_total::from, testing::Ne(0))));
}

TEST_F(TracedRanks, TheBarriersFindAnOffsetWithinTheErrorThatTheyClaim) {
  if (!trace_relay_race(8)) return;
  const traces::catalogue recorded(path);
  std::vector<traces::description> files = recorded.runs().at(0);
  for (const traces::clock_map& clock : align_clocks(files)) EXPECT_EQ(clock.error, 0);

  constexpr traces::instant ahead = 3'600'000'000'000;
  files[1].host = "another";
  ASSERT_EQ(files[1].clusters.at(0).series.size(), 2);
  for (auto& [number, meetings] : files[1].clusters[0].series) {
    for (auto& [entered, left] : meetings) std::tie(entered, left) = std::pair(entered + ahead, left + ahead);
  }
  const traces::clock_map clock = align_clocks(files)[1];
  ASSERT_GT(clock.error, 0);
  EXPECT_LE(std::abs(clock(clock.at) - (clock.at - ahead)), *clock.error + 2);
}

TEST_F(TracedRanks, SomeRanksMayGoUntraced) {
  if (rank == 1) wanted.trace.reset();
  if (!trace_relay_race(8)) return;
  const opened_run traced(path);
  EXPECT_EQ(traced.found.tasks, size - 1);
  EXPECT_THAT(traced.caveats(), testing::ElementsAre(testing::HasSubstr("lacks 1 rank")));
}

}  // namespace
}  // namespace sidus::test
