// Reading a copy again: stale copies, eviction, and the tags of ended handles, over the fake network.

#include <atomic>
#include <random>

#include "distribution/copy_cache.hpp"
#include "fake_job.hpp"
#include "support/helpers.hpp"

namespace sidus::test {
namespace {

unsigned copies_seed() { return static_cast<unsigned>(testing::UnitTest::GetInstance()->random_seed()); }

void set_all(mpi::cluster& world, const mpi::distributed_ref<int>& target, int value) {
  world.submit("set", write(target), [value](view<int> to) { std::ranges::fill(to, value); });
}

void poll_a_while(fake_job& job) {
  job.run_until([polls = 0]() mutable { return ++polls == 60; });
}

struct reuse_case {
  std::size_t length;
  bool has_tag;
  int first_to_submit;
};

/// Rank 1 has a copy of rank 0's `x`, which holds 1.
class Reuse : public testing::TestWithParam<reuse_case> {
 protected:
  Reuse() {
    in_turn([this](int rank, mpi::cluster& world) {
      auto local = job.local(rank).vector<int>("x", GetParam().length);
      x[rank] = GetParam().has_tag ? world.distribute(std::move(local), 0, mpi::tag(7))
                                   : world.distribute(std::move(local), 0);
      set_all(world, x[rank], 1);
      look(rank);
    });
  }
  /// One rank's notices arrive before the other has submitted.
  void in_turn(const std::function<void(int, mpi::cluster&)>& program) {
    for (const int rank : {GetParam().first_to_submit, 1 - GetParam().first_to_submit}) {
      program(rank, job.world(rank));
      poll_a_while(job);
    }
    job.run();
  }
  task look(int rank) {
    return job.world(rank).submit("look", read(x[rank]), mpi::on_rank(1),
                                  [this](view<const int> from) { seen.push_back(from[from.size() - 1]); });
  }

  fake_job job{2, copies_seed()};
  std::map<int, mpi::distributed<int>> x;
  std::vector<int> seen;
};

TEST_P(Reuse, ManyReadsOfACopyNeedOneValue) {
  in_turn([&](int rank, mpi::cluster& /*world*/) {
    for (int again = 0; again != 20; ++again) look(rank);
  });
  EXPECT_EQ(seen, std::vector(21, 1));
  EXPECT_EQ(job.shipments().size(), 1);
}

TEST_P(Reuse, EachTaskReadsTheValueOfItsTurnThoughItsRankSkipsTheWrites) {
  std::vector<int> expected{1};
  // The first reader is slow, and must not have the copy replaced under it.
  gate others_have_come;
  for (const int rank : {GetParam().first_to_submit, 1 - GetParam().first_to_submit}) {
    mpi::cluster& world = job.world(rank);
    world.submit("slow", read(x[rank]), mpi::on_rank(1), [&](view<const int> from) {
      others_have_come.pass();
      EXPECT_EQ(from[0], 1);
    });
    for (int value = 2; value != 8; ++value) {
      if (rank == 0 || value == 5) set_all(world, x[rank], value);
      if (value == 3) world.prefetch(x[rank], 1);
      for (int again = 0; again != value % 3; ++again) look(rank);
      if (rank == 0) expected.insert(expected.end(), static_cast<std::size_t>(value % 3), value);
    }
    poll_a_while(job);
  }
  others_have_come.open();
  job.run();
  EXPECT_EQ(seen, expected);
  // The one write that it has submitted might be the one that it has missed.
  EXPECT_THAT([&] { job.local(1).wait(); }, throws<task_error>("\"x\"", "different orders"));
  EXPECT_TRUE(job.carrier(1).unmatched_messages(false).empty());
}

TEST_P(Reuse, AStaleCopyDoesNotBecomeTheValueByMigration) {
  in_turn([&](int rank, mpi::cluster& world) {
    if (rank == 0) set_all(world, x[0], 2);
    world.migrate(x[rank], 1);
    look(rank);
  });
  EXPECT_EQ(seen, (std::vector{1, 2}));
}

TEST_P(Reuse, ASkippedWriteThatFailsFailsTheReader) {
  in_turn([&](int rank, mpi::cluster& world) {
    if (rank == 0) world.submit("break", write(x[0]), [](view<int> /*to*/) { throw error("bad pivot"); });
    look(rank);
  });
  EXPECT_EQ(seen, std::vector{1});
  for (const int rank : {0, 1}) EXPECT_THAT([&] { job.local(rank).wait(); }, throws<task_error>("bad pivot"));
}

INSTANTIATE_TEST_SUITE_P(, Reuse,
                         testing::Values(reuse_case{1, false, 0}, reuse_case{1, false, 1},
                                         reuse_case{1, true, 0}, reuse_case{1, true, 1},
                                         reuse_case{5000, false, 0}, reuse_case{5000, false, 1},
                                         reuse_case{5000, true, 0}, reuse_case{5000, true, 1}));

TEST(ReuseLedger, OneNoticeCoversARunOfReadsAndTellsAnotherCopyApart) {
  using detail::copy_state;
  detail::reuse_ledger owner, reader;
  for (std::uint64_t number = 1; number != 101; ++number) {
    detail::reuse read{true, number, number, copy_state::current, false};
    EXPECT_FALSE(owner.declare({7, 1, 1}, read));
  }
  const std::vector<detail::reuse_notice> notices = owner.take_notices().at(1);
  ASSERT_EQ(notices.size(), 1);
  detail::reuse early{false, 1, 1}, late{false, 99, 99}, other{false, 100, 101};
  const auto listed = reader.declare({7, 0, 1}, early);
  EXPECT_EQ(reader.hear(0, notices[0]), std::vector{listed});
  EXPECT_EQ(listed->heard, copy_state::current);
  EXPECT_FALSE(reader.declare({7, 0, 1}, late) || reader.declare({7, 0, 1}, other));
  EXPECT_EQ(std::pair(late.heard, other.heard), std::pair(copy_state::current, copy_state::stale));
}

/// Rank 1 has room for a few of rank 0's tiles.
class Eviction : public testing::TestWithParam<int> {
 protected:
  static constexpr std::size_t tiles = 24, length = 10'000, budget = 8 * length * sizeof(int);

  /// One rank submits all of the program before the other any.
  void run(const std::function<void(int, mpi::cluster&)>& program) {
    for (const int rank : {GetParam(), 1 - GetParam()}) {
      for (std::size_t index = 0; index != tiles; ++index)
        x[rank].push_back(job.world(rank).distribute(job.local(rank).vector<int>("x", length), 0));
      program(rank, job.world(rank));
      poll_a_while(job);
    }
    job.run();
    job.local(1).wait();
    EXPECT_LE(job.local(1).memories().front().peak, budget);
  }
  void expect(int rank, std::size_t index, int value) {
    job.world(rank).submit("look", read(x[rank][index]), mpi::on_rank(1),
                           [=, this](view<const int> from) { right += from[length - 1] == value ? 1 : 0; });
  }

  fake_job job{2, copies_seed(), {}, 4, {{1, budget}}};
  std::map<int, std::vector<mpi::distributed<int>>> x;
  std::size_t right = 0;
};

TEST_P(Eviction, CopiesAreFetchedAgainBeforeTheirOwnerOverwritesThem) {
  run([&](int rank, mpi::cluster& world) {
    for (const int value : {1, 2}) {
      for (const auto& each : x[rank]) set_all(world, each, value);
      for (std::size_t step = 0; step != 2 * tiles; ++step) expect(rank, step % tiles, value);
    }
  });
  EXPECT_EQ(right, 4 * tiles);
}

TEST_P(Eviction, SparesTheCopyThatIsInUse) {
  run([&](int rank, mpi::cluster& world) {
    for (std::size_t index = 0; index != tiles; ++index) {
      set_all(world, x[rank][index], 1);
      expect(rank, 0, 1);
      expect(rank, index, 1);
    }
  });
  EXPECT_EQ(right, 2 * tiles);
  EXPECT_EQ(job.shipments().size(), tiles);
}

TEST_P(Eviction, MakesRoomForALocalTaskAndMigrationFetchesWhatIsGone) {
  run([&](int rank, mpi::cluster& world) {
    for (std::size_t index = 0; index != 6; ++index) {
      set_all(world, x[rank][index], 1);
      expect(rank, index, 1);
    }
    if (rank == 1)
      job.local(1).submit("big", write(job.local(1).vector<char>("big", budget)), [](auto /*to*/) {});
    world.migrate(x[rank][0], 1);
    for (std::size_t index = 0; index != 6; ++index) expect(rank, index, 1);
  });
  EXPECT_EQ(right, 12);
}

INSTANTIATE_TEST_SUITE_P(, Eviction, testing::Values(0, 1));

TEST(SmallCopies, AreEvictedUnderABudgetThatTheUserHasSet) {
  constexpr int tiles = 40;
  constexpr std::size_t length = 20, budget = 8 * length * sizeof(int);
  fake_job job(2, copies_seed(), {}, 4, {{1, budget}});
  std::map<int, std::vector<mpi::distributed<int>>> x;
  int sum = 0;
  for (const int rank : {0, 1}) {
    mpi::cluster& world = job.world(rank);
    for (int index = 0; index != tiles; ++index)
      set_all(world, x[rank].emplace_back(world.distribute(job.local(rank).vector<int>("x", length), 0)),
              index);
    for (int pass = 0; pass != 2; ++pass) {
      for (const auto& each : x[rank])
        world.submit("look", read(each), mpi::on_rank(1),
                     [&](view<const int> from) { sum += from[length - 1]; });
    }
  }
  job.run();
  job.local(1).wait();
  EXPECT_EQ(sum, tiles * (tiles - 1));
}

TEST(CopyCache, AllowsMoreWithTheRanksOwnDataAndWithEachRefetch) {
  constexpr std::size_t mebibyte = std::size_t{1} << 20;
  detail::copy_cache cache;
  detail::copy_cache::entry own;
  EXPECT_EQ(cache.surplus(100 * mebibyte), 36 * mebibyte);
  cache.set_owned(own, 40 * mebibyte);
  EXPECT_EQ(cache.surplus(100 * mebibyte), 20 * mebibyte);
  cache.note_refetch(30 * mebibyte);
  EXPECT_EQ(cache.surplus(100 * mebibyte), 0);
}

TEST(Tags, OfEndedHandlesAreForgottenAndMayComeBackAtAnyMoment) {
  SCOPED_TRACE(testing::Message() << "seed " << copies_seed());
  constexpr int rounds = 10, in_a_round = 150;
  fake_job job(2, copies_seed());
  std::mt19937_64 random(copies_seed());
  std::vector<std::int64_t> tags;
  std::atomic<int> right{0};
  for (int round = 0; round != rounds; ++round) {
    // Some are about as old as those that are being forgotten.
    for (int count = 0; count != in_a_round; ++count) {
      const bool comes_back = tags.size() > 400 && count % 4 == 0;
      tags.push_back(comes_back ? tags[tags.size() - 400 + random() % 200]
                                : static_cast<std::int64_t>(random()));
    }
    for (const int rank : {round % 2, 1 - round % 2}) {
      for (int step = round * in_a_round; step != (round + 1) * in_a_round; ++step) {
        const auto x = job.world(rank).distribute(job.local(rank).vector<int>("x", 300), 0,
                                                  mpi::tag(tags[static_cast<std::size_t>(step)]));
        set_all(job.world(rank), x, step);
        for (int again = 0; again != 2; ++again) {
          job.world(rank).submit("look", read(x), mpi::on_rank(1),
                                 [&right, step](view<const int> from) { right += from[0] == step ? 1 : 0; });
        }
      }
    }
    job.run();
  }
  EXPECT_EQ(right, 2 * rounds * in_a_round);
  for (const int rank : {0, 1}) EXPECT_LT(job.carrier(rank).tagged_channels(), 600);
}

}  // namespace
}  // namespace sidus::test
