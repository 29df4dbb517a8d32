// The routes that the messages of lanes take.

#include <algorithm>
#include <latch>
#include <numeric>
#include <thread>

#include "base/wait_listener.hpp"
#include "cluster/mailbox_segment.hpp"
#include "mpi/fixture.hpp"

namespace sidus::test {
namespace {

using detail::mailbox;
using detail::mailbox_segment;

TEST(Mailboxes, HoldAFewMessagesInOrder) {
  const mailbox_segment own = mailbox_segment::create(2);
  if (own.empty()) GTEST_SKIP() << "this system allows no shared segments";
  const mailbox_segment attached = mailbox_segment::attach(own.describe());
  ASSERT_FALSE(attached.empty());
  detail::mailbox_end sender(own[1]);
  detail::mailbox_end receiver(attached[1]);
  std::array<std::byte, mailbox::most_bytes> got{};
  for (std::size_t sent = 0, taken = 0; taken != 3 * mailbox::depth; ++taken) {
    for (; sender.has_room(); ++sent)
      sender.put(std::vector(got.size() - sent, static_cast<std::byte>(sent)));
    ASSERT_EQ(sent - taken, mailbox::depth);
    ASSERT_EQ(receiver.take(got), got.size() - taken);
    EXPECT_THAT(std::span(got).first(got.size() - taken), testing::Each(static_cast<std::byte>(taken)));
  }
  EXPECT_FALSE(detail::mailbox_end(attached[0]).take(got));
}

TEST(Mailboxes, AreAttachedOnlyByTheirOwnCardAndEndWithTheirLastUser) {
  mailbox_segment own = mailbox_segment::create(1);
  if (own.empty()) GTEST_SKIP() << "this system allows no shared segments";
  const mailbox_segment::card right = own.describe();
  std::array wrong{right, right, right};
  ++wrong[0].host;
  ++wrong[1].count;
  ++wrong[2].token[1];
  for (const mailbox_segment::card& each : wrong) EXPECT_TRUE(mailbox_segment::attach(each).empty());
  EXPECT_FALSE(mailbox_segment::attach(right).empty());
  own = {};
  EXPECT_TRUE(mailbox_segment::attach(right).empty());
}

/// The parameter is how many ranks, from the first on, send everything through MPI.
class LaneRoutes : public testing::TestWithParam<int>, protected ring_position {
 protected:
  /// The most that a lane sends.
  static constexpr std::size_t words = 1023 / sizeof(long);
  static constexpr long rounds = 400;

  void SetUp() override {
    int level = 0;
    MPI_Query_thread(&level);
    if (ranks == 1 || level < MPI_THREAD_SERIALIZED) GTEST_SKIP() << "no lane would send anything";
  }
  [[nodiscard]] bool shares_with(int peer) const {
    return std::min(me, peer) >= GetParam() && !mailbox_segment::create(1).empty();
  }

  runtime rt{me < GetParam() ? only_through_mpi(cpus(2)) : cpus(2)};
  mpi::cluster world{rt};
};

TEST_P(LaneRoutes, BringEveryValueToASlowReader) {
  const int maker = ranks - 2, reader = ranks - 1;
  const auto item = world.distribute(rt.vector<long>("item", words), maker);
  const auto matches = world.distribute(rt.value<long>("matches"), reader);
  world.submit("zero", write(item), [](view<long> all) { std::ranges::fill(all, 0); });
  world.submit("zero", write(matches), [](long& count) { count = 0; });
  const recording round = world.record([&] {
    world.submit("make", read_write(item),
                 [](view<long> all) { std::iota(all.begin(), all.end(), all[0] + 1); });
    world.submit("check", read(item), read_write(matches), [](view<const long> all, long& count) {
      if (count % 100 == 50) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      if (all[0] == count + 1 && all[words - 1] == count + long{words}) ++count;
    });
  });
  world.replay(round, rounds);
  world.wait();
  const std::size_t given_to_mpi = mpi_calls::bytes_sent;
  const std::uint64_t counted = rt.counters().bytes_sent;
  world.replay(round, rounds);
  EXPECT_EQ(*world.acquire(read(matches)), 2 * rounds);
  world.wait();
  if (me != maker) return;
  constexpr std::size_t all_bytes = rounds * words * sizeof(long);
  EXPECT_GE(rt.counters().bytes_sent - counted, all_bytes);
  EXPECT_EQ(mpi_calls::bytes_sent - given_to_mpi < all_bytes / 2, shares_with(reader));
}

TEST_P(LaneRoutes, CarryATokenAndThenItsFailureRoundTheRanks) {
  std::vector<mpi::distributed<long, 0>> stops;
  for (int rank = 0; rank != ranks; ++rank) {
    stops.push_back(world.distribute(rt.value<long>("stop"), rank));
    world.submit("zero", write(stops.back()), [](long& hops) { hops = 0; });
  }
  const recording lap = world.record([&] {
    for (std::size_t at = 0; at != stops.size(); ++at) {
      world.submit("hop", read(stops[at]), write(stops[(at + 1) % stops.size()]),
                   [last = (rounds + rounds / 2) * ranks](const long& hops, long& next_stop) {
                     if (hops == last) throw std::runtime_error("far enough");
                     next_stop = hops + 1;
                   });
    }
  });
  world.replay(lap, rounds);
  EXPECT_EQ(*world.acquire(read(stops[0])), rounds * ranks);
  world.replay(lap, rounds);
  EXPECT_THAT([&] { world.wait(); }, throws<task_error>("far enough"));
  for (const auto& each : stops)
    EXPECT_THAT([&] { (void)world.acquire(read(each)); }, throws<task_error>("far enough"));
}

TEST_P(LaneRoutes, OutliveAReplayThatIsInterrupted) {
  struct interrupter final : detail::wait_listener {
    void begin_wait() override {}
    void check() override {
      if (is_due.exchange(false)) throw std::runtime_error("interrupted");
    }
    std::atomic<bool> is_due{false};
  } user;
  std::latch go_on(1);
  std::vector<mpi::distributed<long, 0>> counts;
  for (int rank = 0; rank != 2 * ranks; ++rank) {
    counts.push_back(world.distribute(rt.value<long>("count"), rank % ranks));
    world.submit("zero", write(counts.back()), [](long& count) { count = 0; });
  }
  const auto size = static_cast<std::size_t>(ranks);
  recording round = world.record([&] {
    for (std::size_t at = 0; at != size; ++at) {
      world.submit("pass", read(counts[(at + 1) % size]), write(counts[size + at]),
                   [](const long& theirs, long& copy) { copy = theirs; });
    }
    for (std::size_t at = 0; at != size; ++at) {
      world.submit("count", read(counts[size + at]), write(counts[at]), [&](const long& copy, long& count) {
        count = copy + 1;
        if (count != rounds / 2) return;
        user.is_due = true;
        go_on.wait();
      });
    }
  });
  EXPECT_THAT([&] { world.replay(round, rounds); }, throws<std::runtime_error>("interrupted"));
  round = {};
  go_on.count_down();
  long last = 0;
  world.submit(
      "look", read(counts[0]), [&](const long& count) { last = count; }, mpi::on_rank(0));
  world.wait();
  EXPECT_EQ(last, me == 0 ? rounds : 0);
}

INSTANTIATE_TEST_SUITE_P(, LaneRoutes, testing::Values(0, 1, 3));

}  // namespace
}  // namespace sidus::test
