// Synchronous sends, staging, trees, the pause, and messages at the limits of size and number.

#include <unistd.h>

#include <bit>

#include "fixture.hpp"

namespace sidus::test {

/// Stands for a program's layout, whose functions may call anything that takes the lock around MPI.
struct calls_sidus {
  static void call() { const mpi::scoped_pause paused; }
  calls_sidus() { call(); }
  std::vector<int> values;
};

}  // namespace sidus::test

template <>
struct sidus::packing<sidus::test::calls_sidus> {
  using plain = packing<std::vector<int>>;
  static std::size_t size(const test::calls_sidus& object) { return plain::size(object.values); }
  static void pack(const test::calls_sidus& object, std::span<std::byte> bytes) {
    test::calls_sidus::call();
    plain::pack(object.values, bytes);
  }
  static void unpack(std::span<const std::byte> bytes, test::calls_sidus& object) {
    test::calls_sidus::call();
    plain::unpack(bytes, object.values);
  }
};

namespace sidus::test {
namespace {

class Transport : public in_cluster {};

int thread_level() {
  int level = 0;
  MPI_Query_thread(&level);
  return level;
}

TEST_F(Transport, ASynchronousSendEndsOnlyOnceItsReceiveHasItsTurn) {
  for (const std::size_t size : {0, 1, 100'000}) {
    std::vector<int> values(size, me);
    const auto out = rt.vector("out", values);
    const auto in = rt.vector<int>("in", size);
    const auto token = rt.value<int>("token");
    auto holding = rt.acquire(write(in));
    const mpi::request sent = world.send_async(out, next, 1, {.synchronous = true});
    const mpi::request received = world.receive_async(in, previous, 1);
    // A plain message behind it gets there and back, so the offer has arrived.
    *rt.acquire(write(token)).operator->() = 0;
    for (const auto& [to, from] : {std::pair(next, previous), std::pair(previous, next)}) {
      world.send(token, to, 2);
      world.receive(token, from, 2);
    }
    EXPECT_FALSE(sent.test());
    world.send(token, next, 3);
    world.receive(token, previous, 3);
    holding.release();
    sent.wait();
    received.wait();
    const auto got = rt.acquire(read(in));
    EXPECT_EQ(std::ranges::count(got, previous), size);
  }
}

TEST_F(Transport, AllocatesPacksAndUnpacksOutsideTheLockAroundMpi) {
  for (const std::size_t size : {1, 100'000}) {
    calls_sidus mine;
    mine.values.assign(size, me);
    const auto out = rt.value("out", mine);
    const auto in = rt.value<calls_sidus>("in");
    world.send_detached(out, next, 1);
    world.receive(in, previous, 1);
    EXPECT_EQ(rt.acquire(read(in))->values, std::vector(size, previous));
  }
}

TEST(Staging, CountsInTheBudgetAndStaysWithinItWhileTheReceiverIsBusy) {
  constexpr std::size_t size = 100'000;
  const ring_position ring;
  settings wanted = cpus(2);
  wanted.host_memory = 8 * size;
  runtime rt(wanted);
  mpi::cluster world(rt);
  gate all_offered;
  rt.submit("busy", [&] { all_offered.pass(); });
  std::vector<char> values(size, static_cast<char>(ring.me));
  int token = 0;
  const auto out = rt.vector("out", values);
  const auto after_them = rt.value("token", token);
  for (int tag = 0; tag != 40; ++tag) world.send_detached(out, ring.next, tag);
  world.send(after_them, ring.next, 99);
  world.receive(after_them, ring.previous, 99);
  EXPECT_THAT(rt.memories().front().used, testing::AllOf(testing::Ge(2 * size), testing::Le(2 * size + 100)));
  const auto in = rt.vector<char>("in", size);
  for (int tag = 39; tag >= 0; --tag) world.receive(in, ring.previous, tag);
  all_offered.open();
  world.wait();
  EXPECT_LE(rt.memories().front().peak, 3 * size + 100);
  EXPECT_EQ(rt.memories().front().used, size);
}

TEST(Staging, GoesOverTheBudgetRatherThanDeadlock) {
  const ring_position ring;
  settings wanted = cpus(1);
  wanted.host_memory = 1000;
  runtime rt(wanted);
  mpi::cluster world(rt);
  std::vector<int> values(100'000, ring.me);
  {
    const auto x = rt.vector("x", values);
    world.send(x, ring.next, 0);
    world.receive(x, ring.previous, 0);
  }
  EXPECT_EQ(values.back(), ring.previous);
}

TEST_F(Transport, AHundredThousandReceivesPostedFirstTakeNoMemoryAndMatchInAnyOrder) {
  constexpr int count = 100'000;
  std::vector<handle<int, 0>> in;
  for (int tag = 0; tag != count; ++tag)
    world.receive_detached(in.emplace_back(rt.value<int>("in")), previous, tag);
  EXPECT_EQ(rt.memories().front().used, 0);
  {
    const mpi::scoped_pause alone;
    MPI_Barrier(MPI_COMM_WORLD);
  }
  for (int step = 0; step != count; ++step) {
    const int tag = static_cast<int>(std::int64_t{step} * 7919 % count);
    const auto out = rt.value<int>("out");
    rt.submit("set", write(out), [tag](int& value) { value = tag; });
    world.send_detached(out, next, tag);
  }
  int right = 0;
  rt.submit("check", read(in), [&](auto all) {
    for (int tag = 0; const auto each : all) right += *each == tag++ ? 1 : 0;
  });
  world.wait();
  EXPECT_EQ(right, count);
}

TEST_F(Transport, AMessageMayHaveMoreThanTwoGibibytes) {
  constexpr std::size_t size = (std::size_t{1} << 28) + 1000;
  if (ranks != 2 || thread_level() != MPI_THREAD_MULTIPLE) GTEST_SKIP() << "once is enough, on two ranks";
  if (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) < (10L << 30))
    GTEST_SKIP() << "it needs 10 GiB of memory";
  const auto x = world.distribute(rt.vector<std::uint64_t>("x", size), 0);
  world.submit("fill", write(x), [](view<std::uint64_t> to) {
    for (std::size_t at = 999; at < size; at += 1 << 14) to[at] = at;
  });
  const auto got = world.acquire(read(x));
  std::size_t right = 0;
  for (std::size_t at = 999; at < size; at += 1 << 14) right += got[at] == at ? 1 : 0;
  EXPECT_EQ(right, (1U << 14) + 1);
}

TEST_F(Transport, DuringAPauseSidusMakesNoMpiCallThoughTransfersAreOpen) {
  int value = me;
  const auto out = rt.value("out", value);
  const auto in = rt.value<int>("in");
  const mpi::request received = world.receive_async(in, previous, 0);
  {
    const mpi::scoped_pause alone;
    const std::size_t before = mpi_calls::tests + mpi_calls::bytes_sent;
    world.send_detached(out, next, 0);
    rt.submit("idle workers would poll now", [] {}).wait();
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_FALSE(received.test());
    EXPECT_THAT([&] { received.wait(); }, throws("scoped_pause"));
    EXPECT_EQ(mpi_calls::tests + mpi_calls::bytes_sent, before);
  }
  received.wait();
  EXPECT_EQ(*rt.acquire(read(in)), previous);
}

TEST(Trees, ARelayPassesAValueOnWhileItsProgramIsBlockedInMpi) {
  const ring_position ring;
  if (ring.ranks < 4 || thread_level() != MPI_THREAD_MULTIPLE)
    GTEST_SKIP() << "it needs four ranks and MPI_THREAD_MULTIPLE";
  settings wanted = only_through_mpi(cpus(1));
  wanted.tree_readers = 3;
  runtime rt(wanted);
  mpi::cluster world(rt);
  for (const std::size_t size : {1, 1'000'000}) {
    const auto x = world.distribute(rt.vector<int>("x", size), 0);
    const std::size_t before = mpi_calls::bytes_sent;
    world.submit("fill", write(x), [](view<int> to) { std::ranges::fill(to, 9); });
    // The last rank is a leaf, and none of the relays above it gets this far until it has the value.
    const bool early = ring.me == 0 || ring.me == ring.ranks - 1;
    if (early) world.broadcast(x);
    if (ring.me == ring.ranks - 1) rt.wait();
    MPI_Barrier(MPI_COMM_WORLD);
    if (!early) world.broadcast(x);
    EXPECT_EQ(world.acquire(read(x))[size - 1], 9);
    world.wait();
    const std::size_t sends = std::bit_width(static_cast<unsigned>(ring.ranks - 1));
    EXPECT_TRUE(ring.me != 0 || mpi_calls::bytes_sent - before < sends * (size * sizeof(int) + 1000));
  }
}

TEST(Clusters, AndTheirRuntimesStartAndStopManyTimes) {
  const ring_position ring;
  for (int cycle = 0; cycle != 15; ++cycle) {
    runtime rt(cpus(1));
    mpi::cluster world(rt);
    const auto x = world.distribute(rt.value<int>("x"), cycle % ring.ranks);
    world.submit("set", write(x), [cycle](int& value) { value = cycle; });
    EXPECT_EQ(*world.acquire(read(x)), cycle);
  }
}

}  // namespace
}  // namespace sidus::test
