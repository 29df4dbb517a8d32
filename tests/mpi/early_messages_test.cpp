// What a rank holds of the messages that come before their receives are ready, over the fake network.

#include <atomic>
#include <numeric>

#include "fake_job.hpp"
#include "support/helpers.hpp"

namespace sidus::test {
namespace {

using record_kind = detail::record::kind;

unsigned early_seed() { return static_cast<unsigned>(testing::UnitTest::GetInstance()->random_seed()); }

TEST(Credit, BoundsSmallMessagesThatComeEarlyAndLetsThemBeReceivedInAnyOrder) {
  constexpr std::size_t budget = std::size_t{1} << 20, length = 1024;
  constexpr int count = 500, senders = 2;
  fake_job job(senders + 1, early_seed(), {}, 4, {{0, budget}, {1, budget}, {2, budget}});
  std::vector<int> values(count * length);
  std::iota(values.begin(), values.end(), 0);
  std::vector<handle<const int>> out;
  // The receiver is busy, so nothing is taken for a deadlock.
  gate all_received;
  job.local(0).submit("busy", [&] { all_received.pass(); });
  for (int rank = 1; rank <= senders; ++rank) {
    for (int tag = 0; tag != count; ++tag) {
      const int* first = &values[static_cast<std::size_t>(tag) * length];
      job.world(rank).send_detached(out.emplace_back(job.local(rank).vector("out", first, length)), 0, tag);
    }
  }
  job.run_until([&] { return job.shipments().size() == std::size_t{senders} * count; });
  EXPECT_GT(job.records(record_kind::offer), 0);

  std::map<int, std::vector<int>> got;
  std::vector<handle<int>> in;
  int arrived = 0;
  for (int tag = count - 1; tag >= 0; --tag) {
    for (int rank = 1; rank <= senders; ++rank) {
      got[rank].resize(values.size());
      int* first = &got[rank][static_cast<std::size_t>(tag) * length];
      job.world(0).receive_detached(in.emplace_back(job.local(0).vector("in", first, length)), rank, tag,
                                    [&] { ++arrived; });
    }
    // The last to be sent do not wait for those before them.
    job.run_until([&] { return arrived >= senders; });
  }
  all_received.open();
  job.run();
  for (const auto& [rank, all] : got) EXPECT_TRUE(all == values) << rank;
  EXPECT_LE(job.local(0).memories().front().peak, budget / 2);

  // Credit has come back.
  const std::size_t offers = job.records(record_kind::offer);
  job.world(1).send_detached(out.front(), 0, 0);
  job.world(0).receive_detached(in.back(), 1, 0);
  job.run();
  EXPECT_EQ(job.records(record_kind::offer), offers);
}

TEST(Credit, CostsAReceiverThatKeepsUpNoOfferAndHardlyARecord) {
  constexpr int count = 2000;
  fake_job job(2, early_seed());
  std::vector<char> from(2000), to(2000);
  const auto out = job.local(0).vector("out", std::as_const(from));
  const auto in = job.local(1).vector("in", to);
  for (int step = 0; step != count; ++step) {
    job.world(1).receive_detached(in, 0, 0);
    job.world(0).send_detached(out, 1, 0);
  }
  job.run();
  EXPECT_EQ(job.records(record_kind::value), count);
  EXPECT_THAT(job.records(record_kind::credit), testing::AllOf(testing::Ge(1), testing::Le(5)));
}

TEST(Credit, FollowsABudgetThatIsSmallerThanAFewMessagesFromEachPeer) {
  constexpr int ranks = 9, count = 6;
  constexpr std::size_t budget = 64'000;
  // The first size fits a grant, and the second needs a grant of its own.
  for (const std::size_t length : {300, 6000}) {
    std::map<int, std::size_t> budgets;
    for (int rank = 0; rank != ranks; ++rank) budgets[rank] = budget;
    fake_job job(ranks, early_seed(), {}, 4, budgets);
    const std::vector<char> from(length, 7);
    const int tags = count * static_cast<int>(6000 / length);
    gate all_sent;
    // Every rank is busy, so nothing is taken for a deadlock.
    for (int rank = 0; rank != ranks; ++rank) job.local(rank).submit("busy", [&] { all_sent.pass(); });
    std::vector<handle<const char>> out;
    for (int rank = 1; rank != ranks; ++rank) {
      out.push_back(job.local(rank).vector("out", from));
      for (int tag = 0; tag != tags; ++tag) job.world(rank).send_detached(out.back(), 0, tag);
    }
    job.run_until([&] { return std::cmp_equal(job.shipments().size(), (ranks - 1) * tags); });
    std::vector<char> to(length);
    const auto in = job.local(0).vector("in", to);
    int right = 0;
    for (int rank = 1; rank != ranks; ++rank) {
      for (int tag = 0; tag != tags; ++tag) job.world(0).receive_detached(in, rank, tag, [&] { ++right; });
    }
    all_sent.open();
    job.run();
    EXPECT_EQ(right, (ranks - 1) * tags);
    EXPECT_EQ(to, from);
    EXPECT_LE(job.local(0).memories().front().peak, budget / 2) << length;
  }
}

TEST(Staging, ASlowConsumerOfRemoteTilesStaysWithinItsBudget) {
  constexpr std::size_t tiles = 60;
  for (const std::size_t length : {4000, 40'000}) {
    const std::size_t budget = 20 * length;
    fake_job job(2, early_seed(), {}, 4, {{0, 100 * length}, {1, budget}});
    gate all_made;
    std::size_t right = 0;
    for (const int rank : {0, 1}) {
      mpi::cluster& world = job.world(rank);
      for (std::size_t index = 0; index != tiles; ++index) {
        const auto x = world.distribute(job.local(rank).vector<char>("x", length), 0);
        world.submit("make", write(x), [](view<char> to) { std::ranges::fill(to, 7); });
        world.submit("use", read(x), mpi::on_rank(1), [&](view<const char> from) {
          all_made.pass();
          right += from[length - 1] == 7 ? 1 : 0;
        });
      }
    }
    job.run_until([&] { return job.shipments().size() == tiles; });
    all_made.open();
    job.run();
    EXPECT_EQ(right, tiles);
    // What the sender's first credit covers comes unasked.
    EXPECT_LE(job.local(1).memories().front().peak, budget + (length < 8192 ? 3 * length : 0));
  }
}

TEST(Relays, WithoutRoomLeaveTheirRanksToTheSender) {
  constexpr int ranks = 8;
  constexpr std::size_t length = 100'000;
  std::map<int, std::size_t> budgets;
  for (int rank = 1; rank != ranks; ++rank) budgets[rank] = length + 1000;
  fake_job job(ranks, early_seed(), {}, 4, budgets);
  std::atomic<int> right{0};
  for (int rank = 0; rank != ranks; ++rank) {
    mpi::cluster& world = job.world(rank);
    const auto x = world.distribute(job.local(rank).vector<char>("x", length), 0);
    const auto seen = world.replicate(job.local(rank).value<int>("seen"));
    world.submit("fill", write(x), [](view<char> to) { std::ranges::fill(to, 7); });
    world.submit("look", read(x), write(seen),
                 [&](view<const char> from, int& /*seen*/) { right += from[length - 1] == 7 ? 1 : 0; });
  }
  job.run();
  EXPECT_EQ(right, ranks);
  EXPECT_GT(job.records(record_kind::decline), 0);
  for (const auto& [rank, budget] : budgets) EXPECT_LE(job.local(rank).memories().front().peak, budget);
}

TEST(Closing, SendsNoNoticeOnceTheBatchesAreCounted) {
  fake_job job(2, early_seed());
  job.carrier(0).tell(1, {});
  job.carrier(0).fall_silent();
  job.run_until([&] { return !job.carrier(0).active(); });
  EXPECT_EQ(job.records(record_kind::notices), 0);
}

}  // namespace
}  // namespace sidus::test
