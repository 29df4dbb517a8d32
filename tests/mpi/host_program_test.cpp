// Living inside a program that calls MPI itself.

#include <optional>

#include "cluster/deadlock.hpp"
#include "fixture.hpp"

namespace sidus::test {
namespace {

class HostProgram : public in_cluster {};

int sum_of_ranks(runtime& rt, mpi::cluster& world) {
  const auto sum = world.distribute(rt.value<int>("sum"), 0);
  world.submit("zero", write(sum), [](int& value) { value = 0; });
  for (int owner = 0; owner != world.size(); ++owner) {
    const auto part = world.distribute(rt.value<int>("part"), owner);
    world.submit("part", write(part), [&](int& value) { value = world.rank() + 1; });
    world.submit("add", read_write(sum), read(part), [](int& total, const int& added) { total += added; });
  }
  world.wait();
  return *world.acquire(read(sum));
}

TEST_F(HostProgram, ItsOwnMessagesAreUndisturbed) {
  int got = -1;
  MPI_Request own = MPI_REQUEST_NULL;
  MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &own);
  EXPECT_EQ(sum_of_ranks(rt, world), ranks * (ranks + 1) / 2);
  MPI_Send(&me, 1, MPI_INT, next, 0, MPI_COMM_WORLD);
  MPI_Wait(&own, MPI_STATUS_IGNORE);
  EXPECT_EQ(got, previous);
}

TEST_F(HostProgram, MayCallMpiAloneOnceAWaitHasReturned) {
  int level = 0;
  MPI_Query_thread(&level);
  if (level == MPI_THREAD_MULTIPLE) GTEST_SKIP() << "at MPI_THREAD_MULTIPLE, calls may overlap";
  std::vector<int> values(1000);
  const auto x = rt.vector("x", values);
  for (int round = 0; round != 50; ++round) {
    world.send_detached(x, next, round);
    round % 2 == 0 ? world.receive(x, previous, round)
                   : (world.receive_detached(x, previous, round), world.wait());
    const std::size_t before = mpi_calls::tests;
    rt.submit("idle workers would poll now", [] {}).wait();
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQ(mpi_calls::tests, before);
  }
}

TEST_F(HostProgram, MayBlockInMpiAfterAcquiringAValueThatWasAlreadyOnItsWay) {
  const auto x = world.distribute(rt.vector<int>("x", 100'000), 0);
  const auto y = world.distribute(rt.value<int>("y"), ranks - 1);
  world.submit("fill", write(x), [](view<int> elements) { std::ranges::fill(elements, 4); });
  world.submit("pick", read(x), write(y), [](view<const int> elements, int& value) { value = elements[0]; });
  EXPECT_EQ(world.acquire(read(x))[99'999], 4);
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_F(HostProgram, MayBlockInMpiAfterAWaitWithManyMessagesNotYetReceived) {
  std::vector<char> values(8000, static_cast<char>(me));
  const auto x = rt.vector("x", values);
  for (int i = 0; me == 0 && i != 400; ++i) world.send_detached(x, next, i);
  world.wait();
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; previous == 0 && i != 400; ++i) world.receive(x, 0, i);
  EXPECT_EQ(rt.acquire(read(x))[7999], previous == 0 ? 0 : me);
}

TEST_F(HostProgram, MessagesMoveWhileEveryWorkerIsBusy) {
  int level = 0;
  MPI_Query_thread(&level);
  if (level < MPI_THREAD_SERIALIZED) GTEST_SKIP() << "at this thread level, messages move only inside calls";
  std::atomic<int> busy{0};
  gate arrived;
  for (int worker = 0; worker != 2; ++worker) {
    rt.submit("long", [&] {
      ++busy;
      arrived.pass();
    });
  }
  spin_until([&] { return busy == 2; });
  std::vector<int> out(100'000, me);
  const auto source = rt.vector("out", out);
  const auto in = rt.vector<int>("in", out.size());
  world.receive_detached(in, previous, 0, [&] { arrived.open(); });
  world.send_detached(source, next, 0);
  arrived.pass();
  world.wait();
  EXPECT_EQ(rt.acquire(read(in))[99'999], previous);
}

TEST(Clusters, ComeAndGoOnSubCommunicatorsThatOtherRanksNeverJoin) {
  const ring_position ring;
  MPI_Comm even = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, ring.me % 2 == 0 ? 0 : MPI_UNDEFINED, ring.me, &even);
  runtime rt(cpus(1));
  if (even == MPI_COMM_NULL) {
    EXPECT_THAT([&] { mpi::cluster nowhere(rt, even); }, throws("intra-communicator"));
    return;
  }
  for (int cycle = 0; cycle != 10; ++cycle) {
    mpi::cluster part(rt, even);
    EXPECT_EQ(part.size(), (ring.ranks + 1) / 2);
    EXPECT_EQ(sum_of_ranks(rt, part), part.size() * (part.size() + 1) / 2);
  }
  MPI_Comm_free(&even);
}

TEST(Clusters, OneThatOutlivesItsRuntimeIsClosedWithIt) {
  std::optional<runtime> rt(std::in_place, cpus(1));
  mpi::cluster world(*rt);
  rt.reset();
  EXPECT_THAT([&] { world.wait(); }, throws("closed"));
}

TEST(Clusters, AnExceptionOnEveryRankUnwindsInGoodOrder) {
  const auto fail_together = [] {
    runtime rt(cpus(1));
    mpi::cluster world(rt);
    world.submit("breaker", [] { throw std::runtime_error("all of us"); });
    world.wait();
  };
  EXPECT_THAT(fail_together, throws<task_error>("all of us"));
}

TEST(Deadlock, IsNotDeclaredWhileAnythingIsInFlight) {
  using detail::deadlock;
  std::array<detail::rank_state, 2> both;
  for (detail::rank_state& each : both) each.phase = detail::rank_phase::finishing;
  EXPECT_EQ(diagnose(both), deadlock::unanswered);
  both[0].balance = 5;
  EXPECT_EQ(diagnose(both), deadlock::none);
  both[1].balance = -both[0].balance;
  both[0].collective = 9;
  both[0].collective_ranks = both[1].collective_ranks = 2;
  EXPECT_EQ(diagnose(both), deadlock::unanswered);
  both[1].collective = 9;
  EXPECT_EQ(diagnose(both), deadlock::none);
}

TEST(Deadlock, BlamesARankThatLeavesOnlyIfAnotherWaitsForIt) {
  using detail::deadlock;
  std::array<detail::rank_state, 2> both;
  both[0].phase = detail::rank_phase::closing;
  EXPECT_EQ(diagnose(both), deadlock::none);
  both[1].awaited_leaver = 0;
  EXPECT_EQ(diagnose(both), deadlock::left_early);
}

}  // namespace
}  // namespace sidus::test
