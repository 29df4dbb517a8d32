// Sends and receives.

#include <limits>
#include <numeric>
#include <vector>

#include "cluster/mpi_cluster.hpp"
#include "fixture.hpp"

namespace sidus::test {
namespace {

class Transfers : public in_cluster {
 protected:
  static std::vector<int> pattern(int rank, std::size_t size) {
    std::vector<int> values(size);
    std::iota(values.begin(), values.end(), 1000 * rank + static_cast<int>(size % 997));
    return values;
  }
};

/// Either side of the sizes where a message leaves its record.
constexpr std::size_t sizes[] = {0, 1, 1000, 2048, 2049, 300'000};

TEST_F(Transfers, EveryRankMaySendAHandleAndThenReceiveIntoIt) {
  for (const std::size_t size : sizes) {
    std::vector<int> values = pattern(me, size);
    {
      const auto x = rt.vector("x", values);
      world.send(x, next, 1);
      world.receive(x, previous, 1);
      const mpi::request sent = world.send_async(x, previous, 2);
      const mpi::request received = world.receive_async(x, next, 2);
      spin_until([&] { return received.test(); });
      sent.wait();
      world.send_detached(x, next, 3);
      world.receive_detached(x, previous, 3);
    }
    EXPECT_TRUE(values == pattern(previous, size)) << size;
  }
}

TEST_F(Transfers, AreOrderedAmongTasks) {
  const auto x = rt.value<long>("x");
  rt.submit("start", write(x), [](long& value) { value = 1; });
  long want = 1;
  for (long round = 0; round != 300; ++round) {
    rt.submit("step", read_write(x), [round](long& value) { value = (value * 3 + round) % 1'000'003; });
    world.send_detached(x, next, 0);
    world.receive_detached(x, previous, 0);
    want = (want * 3 + round) % 1'000'003;
  }
  EXPECT_EQ(*rt.acquire(read(x)), want);
}

TEST_F(Transfers, WithOneTagMatchInTheOrderOfSubmissionWhateverIsReadyFirst) {
  std::vector<handle<int>> out;
  std::vector<handle<int>> in;
  std::vector<host_access<int, 1>> held;
  for (const std::size_t size : sizes) {
    held.push_back(rt.acquire(write(out.emplace_back(rt.vector<int>("out", size)))));
    std::ranges::copy(pattern(me, size), held.back().begin());
    world.send_detached(out.back(), next, 7);
    world.receive_detached(in.emplace_back(rt.vector<int>("in", size)), previous, 7);
  }
  for (; !held.empty(); held.pop_back()) {
    held.back().release();
    const auto got = rt.acquire(read(in[held.size() - 1]));
    EXPECT_TRUE(std::ranges::equal(got, pattern(previous, sizes[held.size() - 1])));
  }
  world.wait();
}

TEST_F(Transfers, ArriveBeforeTheirHandleExists) {
  for (const std::size_t size : sizes) {
    std::vector<int> values = pattern(me, size);
    world.send(rt.vector("out", values), next, static_cast<std::int64_t>(size));
  }
  world.wait();
  for (const std::size_t size : sizes) {
    const auto in = rt.vector<int>("in", size);
    world.receive(in, previous, static_cast<std::int64_t>(size));
    EXPECT_TRUE(std::ranges::equal(rt.acquire(read(in)), pattern(previous, size))) << size;
  }
}

TEST_F(Transfers, ThousandsOfReceivesWithWideTagsMayComeFirstAndInReverse) {
  constexpr std::size_t count = 5000;
  const auto tag = [](std::size_t i) {
    return std::numeric_limits<std::int64_t>::min() + static_cast<std::int64_t>(i << 40);
  };
  std::vector<int> out = pattern(me, count);
  std::vector<int> in(count);
  std::atomic<std::size_t> callbacks{0};
  std::vector<handle<int, 0>> handles;
  for (std::size_t i = count; i-- != 0;) {
    world.receive_detached(handles.emplace_back(rt.value("in", in[i])), previous, tag(i),
                           [&] { ++callbacks; });
  }
  for (std::size_t i = 0; i != count; ++i) {
    world.send_detached(handles.emplace_back(rt.value("out", out[i])), next, tag(i), [&] { ++callbacks; });
  }
  world.wait();
  EXPECT_EQ(callbacks, 2 * count);
  handles.clear();
  EXPECT_TRUE(in == pattern(previous, count));
}

TEST_F(Transfers, MoreLargeMessagesThanSlotsAllArriveOnSmallMpiTags) {
  std::vector<int> values = pattern(me, 5000);
  const auto out = rt.vector("out", values);
  std::vector<handle<int>> in;
  for (std::int64_t tag = 100'000; tag != 100'300; ++tag) {
    world.receive_detached(in.emplace_back(rt.vector<int>("in", values.size())), previous, tag);
    world.send_detached(out, next, tag);
  }
  world.wait();
  for (const handle<int>& each : in)
    EXPECT_TRUE(std::ranges::equal(rt.acquire(read(each)), pattern(previous, 5000)));
  EXPECT_LE(mpi_calls::largest_tag, 32767);
}

TEST_F(Transfers, CarryOnlyTheElementsBetweenDifferentLeadingDimensions) {
  for (const std::size_t rows : {std::size_t{3}, std::size_t{400}}) {
    constexpr std::size_t columns = 50;
    std::vector<int> out = pattern(me, (rows + 2) * columns);
    std::vector<int> in((rows + 5) * columns, -1);
    world.send(rt.matrix("out", out.data(), rows, columns, rows + 2), next, 0);
    world.receive(rt.matrix("in", in.data(), rows, columns, rows + 5), previous, 0);
    const std::vector<int> theirs = pattern(previous, out.size());
    std::vector<int> want(in.size(), -1);
    for (std::size_t j = 0; j != columns; ++j)
      std::copy_n(&theirs[j * (rows + 2)], rows, &want[j * (rows + 5)]);
    EXPECT_TRUE(in == want) << rows;
  }
}

TEST_F(Transfers, MayBeSubmittedByBodiesAndCallbacks) {
  int out = me;
  const auto source = rt.value("out", out);
  const auto in = rt.value<int>("in");
  rt.submit("parent", [&] {
    EXPECT_THAT([&] { world.send(source, next, 5); }, throws("may not wait"));
    world.send_detached(source, next, 0, [&] { world.receive_detached(in, previous, 0); });
  });
  world.wait();
  EXPECT_EQ(*rt.acquire(read(in)), previous);
}

TEST_F(Transfers, ASizeMismatchFailsTheReceiveWithHandlePeerAndTag) {
  for (const std::size_t size : {std::size_t{10}, std::size_t{100'000}}) {
    std::vector<int> values(size);
    const auto out = rt.vector("out", values);
    const auto in = rt.vector<int>("in", 4);
    const mpi::request received = world.receive_async(in, previous, 77);
    world.send(out, next, 77);
    EXPECT_THAT([&] { received.wait(); },
                throws<task_error>("\"in\" from rank " + std::to_string(previous), "tag 77",
                                   std::to_string(size * sizeof(int)) + " bytes, but the handle has 16"));
    EXPECT_THROW(world.wait(), task_error);
  }
}

TEST_F(Transfers, MisuseThrowsAtTheCall) {
  const auto x = rt.value<int>("x");
  EXPECT_THAT([&] { world.send(x, next, 1); },
              throws("transfers_test.cpp:", "send reads \"x\", which has no value"));
  EXPECT_THAT([&] { world.receive(x, ranks, 9); }, throws("source of \"x\" with tag 9", "ranks are 0 to"));
  EXPECT_THAT([&] { world.send_detached(handle<int>(), next, 1); }, throws("empty"));
}

TEST(Chunks, AMessageLargerThanMpiCanCountGoesInParts) {
  const ring_position ring;
  runtime rt(only_through_mpi(cpus(1)));
  detail::mpi_cluster world(detail::door::inside(rt)->shared_from_this(), MPI_COMM_WORLD,
                            {.chunk_bytes = 40'001});
  std::vector<int> out(100'000);
  std::iota(out.begin(), out.end(), ring.me);
  const auto source = rt.vector("out", out);
  const auto in = rt.vector<int>("in", out.size());
  mpi_calls::largest_count = 0;
  world.messages().transfer_by_tag(std::array{detail::use{write(in).target, detail::mode::write}},
                                   ring.previous, 0, {}, {});
  world.messages().transfer_by_tag(std::array{detail::use{read(source).target, detail::mode::read}},
                                   ring.next, 0, {}, {});
  world.close();
  EXPECT_EQ(mpi_calls::largest_count, 40'001);
  EXPECT_TRUE(
      std::ranges::equal(rt.acquire(read(in)), std::views::iota(ring.previous, ring.previous + 100'000)));
}

}  // namespace
}  // namespace sidus::test
