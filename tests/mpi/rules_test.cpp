// The state machines of the MPI layer, without MPI.

#include <gmock/gmock.h>

#include <deque>
#include <random>

#include "distribution/copy_ledger.hpp"
#include "distribution/owner_map.hpp"
#include "distribution/ownership.hpp"
#include "distribution/reduction_tree.hpp"
#include "transport/matching.hpp"

namespace sidus::detail {
namespace {

TEST(Matching, TheNthSendMeetsTheNthReceiveInAnyInterleavingAndLeavesNoState) {
  struct header {
    channel route;
    std::uint64_t number;
    bool ends_run;
    std::shared_ptr<int> index;
  };
  std::mt19937 random(11);
  for (int trial = 0; trial != 200; ++trial) {
    constexpr int count = 30;
    const channel route{static_cast<std::int64_t>(random()) << 31, 1};
    send_numbering sender;
    matcher<std::shared_ptr<int>, std::shared_ptr<int>> receiver;
    std::vector<header> waiting;
    std::deque<header> in_transit;
    for (int submitted = 0, posted = 0, matched = 0; matched != count;) {
      const auto move = random() % 4;
      if (move == 0 && submitted != count) {
        waiting.push_back({route, sender.submit(route), false, std::make_shared<int>(submitted++)});
      } else if (move == 1 && !waiting.empty()) {
        std::swap(waiting[random() % waiting.size()], waiting.back());
        in_transit.push_back(waiting.back());
        in_transit.back().ends_run = sender.leave(route);
        waiting.pop_back();
      } else if (move == 2 && !in_transit.empty()) {
        const header next = in_transit.front();
        in_transit.pop_front();
        const auto receive = receiver.arrive(route, next.number, next.ends_run, [&] { return next.index; });
        ASSERT_TRUE(!receive || *receive == *next.index);
        matched += receive ? 1 : 0;
      } else if (move == 3 && posted != count) {
        const auto message = receiver.post(route, std::make_shared<int>(posted));
        ASSERT_TRUE(!message || *message == posted);
        matched += message ? 1 : 0;
        ++posted;
      }
    }
    EXPECT_TRUE(sender.idle() && receiver.idle() && receiver.unmatched_messages().empty());
  }
}

/// A rank's part in a read, if the value travels.
template <class Plan>
std::optional<exchange> transfer_in(const std::optional<Plan>& read) {
  return read && read->travels ? std::optional(read->with) : std::nullopt;
}

TEST(TransferPlanner, AValueTravelsToEachReaderOnceUntilItIsWritten) {
  transfer_planner<> owners;
  EXPECT_EQ(transfer_in(owners.plan_read(0, 2, 0)), (exchange{2, true}));
  EXPECT_EQ(transfer_in(owners.plan_read(0, 1, 0)), (exchange{1, true}));
  const auto again = owners.plan_read(0, 2, 0);
  EXPECT_TRUE(again && !again->travels && again->with == (exchange{2, true}));
  EXPECT_EQ(owners.plan_write(0, 0, 0), std::nullopt);
  EXPECT_EQ(transfer_in(owners.plan_read(0, 2, 0)), (exchange{2, true}));
}

TEST(TransferPlanner, ARankThatNeitherOwnsNorUsesTheValueHasNoPartAndListsNothing) {
  transfer_planner<> bystanders;
  EXPECT_FALSE(bystanders.plan_read(0, 1, 2));
  EXPECT_FALSE(bystanders.plan_write(0, 1, 2));
  EXPECT_TRUE(bystanders.holders().empty());
}

TEST(TransferPlanner, AWriterSendsTheValueHomeAndKeepsTheOnlyCopy) {
  transfer_planner<> owners;
  (void)owners.plan_read(0, 2, 0);
  EXPECT_EQ(owners.plan_write(0, 1, 0), (exchange{1, false}));
  EXPECT_EQ(transfer_in(owners.plan_read(0, 1, 0)), std::nullopt);
  EXPECT_EQ(transfer_in(owners.plan_read(0, 2, 0)), (exchange{2, true}));
}

TEST(TransferPlanner, WithoutTheCacheEveryReadTravels) {
  transfer_planner<> readers;
  for (int read = 0; read != 2; ++read)
    EXPECT_EQ(transfer_in(readers.plan_read(0, 1, 1, false)), (exchange{0, false}));
  EXPECT_EQ(readers.find_copy(1), nullptr);
}

TEST(TransferPlanner, NoRankIsSentOneVersionTwice) {
  transfer_planner<> owners;
  const std::uint64_t first = owners.version();
  for (const int reader : {1, 2}) (void)owners.plan_read(0, reader, 0);
  EXPECT_EQ(owners.version(), first);
  owners.keep_copies_if([](int holder) { return holder == 1; });
  EXPECT_EQ(transfer_in(owners.plan_read(0, 1, 0)), std::nullopt);
  EXPECT_EQ(transfer_in(owners.plan_read(0, 2, 0)), (exchange{2, true}));
  EXPECT_NE(owners.version(), first);
}

TEST(Ownership, EveryTransferHasTwoEndsAndEveryReaderTheCurrentValue) {
  constexpr int ranks = 4;
  constexpr int owner = 2;
  std::deque<ownership> views;
  for (int rank = 0; rank != ranks; ++rank) views.emplace_back(owner, rank);
  std::array<int, ranks> version{};
  int current = version[owner] = 1;
  std::mt19937 random(5);
  for (int step = 0; step != 2000; ++step) {
    const auto user = static_cast<int>(random() % ranks);
    const bool writing = random() % 4 == 0;
    int& users_version = version[static_cast<std::size_t>(user)];
    const bool needed = user != owner && (writing || users_version != current);
    if (writing) users_version = ++current;
    for (int rank = 0; ownership & view : views) {
      std::optional<exchange> expected;
      if (needed && rank == owner) expected = exchange{user, !writing};
      if (needed && rank == user) expected = exchange{owner, writing};
      ASSERT_EQ(writing ? view.after_write(user) : transfer_in(view.before_read(user)), expected)
          << "step " << step;
      ++rank;
    }
    users_version = version[owner] = current;
  }
}

TEST(Ownership, AWriteToOneViewOutdatesCopiesOfTheOthersButNotOfItsSiblings) {
  const auto parent = std::make_shared<lineage>();
  const std::uint64_t rows = parent->new_view();
  const std::uint64_t columns = parent->new_view();
  ownership row(0, 0);
  row.family = std::make_shared<lineage>(parent, rows);
  lineage next_row(parent, rows);
  lineage column(parent, columns);
  EXPECT_EQ(transfer_in(row.before_read(1)), (exchange{1, true}));
  next_row.note_write(1);
  EXPECT_EQ(transfer_in(row.before_read(1)), std::nullopt);
  column.note_write(2);
  EXPECT_EQ(transfer_in(row.before_read(1)), (exchange{1, true}));
}

TEST(RankChoice, TakesTheOwnerOfTheMostBytesAndThenTheLowest) {
  rank_choice_by_bytes shares;
  EXPECT_EQ(shares.best(), 0);
  shares.add(5, 30);
  shares.add(2, 20);
  EXPECT_EQ(shares.best(), 5);
  shares.add(2, 10);
  EXPECT_EQ(shares.best(), 2);
}

TEST(ReductionTree, AFlatOneNeedsNoContributorToKnowOfAnother) {
  using testing::ElementsAre;
  EXPECT_THAT(reduction_steps(3, {.listed = {1, 4}}, 3, 0),
              ElementsAre(exchange{1, false}, exchange{4, false}));
  EXPECT_THAT(reduction_steps(3, {.listed = {1, 4}}, 4, 0), ElementsAre(exchange{3, true}));
  EXPECT_THAT(reduction_steps(3, {.listed = {4}}, 4, 0), ElementsAre(exchange{3, true}));
  EXPECT_THAT(reduction_steps(0, {.listed = {1, 2, 3, 4}}, 1, 2),
              ElementsAre(exchange{3, false}, exchange{4, false}, exchange{0, true}));
}

/// Both ends of one copy.
class CopyLedger : public testing::Test {
 protected:
  /// Returns the number of the owner's hold.
  std::uint64_t owner_reads(read_kind kind) {
    const given_copy::step taken = given.read_again(kind);
    if (taken.notice) release = ledger.hear(*taken.notice);
    return taken.hold;
  }
  held_copy& held() { return ledger.at(given.stamp()); }
  bool reader_may_read(read_kind kind) {
    held().begin_read(kind);
    return held().is_confirmed();
  }
  static bool says(const std::optional<copy_notice>& notice, copy_notice::kind what, std::uint64_t hold) {
    return notice && notice->what == what && notice->reads == hold;
  }

  given_copy given{1, read_kind::task};
  copy_ledger ledger;
  /// The reader's reply to the last notice.
  std::optional<copy_notice> release;
};

TEST_F(CopyLedger, AReadWaitsUntilTheOwnerHasSubmittedIt) {
  owner_reads(read_kind::task);
  EXPECT_TRUE(reader_may_read(read_kind::task));
  EXPECT_FALSE(reader_may_read(read_kind::task));
  owner_reads(read_kind::task);
  EXPECT_TRUE(held().is_confirmed());
}

TEST_F(CopyLedger, TasksNeedNoWordOnAPushedCopyButFetchesDo) {
  owner_reads(read_kind::fetch);
  for (int read = 0; read != 3; ++read) EXPECT_TRUE(reader_may_read(read_kind::task));
  given = given_copy(2, read_kind::fetch);
  for (int read = 0; read != 3; ++read) EXPECT_TRUE(reader_may_read(read_kind::task));
  EXPECT_FALSE(reader_may_read(read_kind::fetch));
  owner_reads(read_kind::fetch);
  EXPECT_TRUE(held().is_confirmed());
}

TEST_F(CopyLedger, TheOwnerLearnsAtWhichReadTheCopyWasEvicted) {
  for (const bool is_evicted : {false, true, false}) {
    const std::uint64_t hold = owner_reads(read_kind::task);
    EXPECT_TRUE(!is_evicted || held().evict());
    EXPECT_TRUE(reader_may_read(read_kind::task));
    EXPECT_TRUE(
        says(held().answer(), is_evicted ? copy_notice::kind::evicted : copy_notice::kind::kept, hold));
  }
}

TEST_F(CopyLedger, APushedCopyIsNeverEvictedHeldOrAnsweredFor) {
  given = given_copy(2, read_kind::fetch);
  EXPECT_FALSE(held().evict());
  EXPECT_EQ(owner_reads(read_kind::fetch), 0U);
  EXPECT_EQ(owner_reads(read_kind::task), 0U);
  EXPECT_TRUE(reader_may_read(read_kind::task));
  EXPECT_FALSE(release || held().answer());
}

TEST_F(CopyLedger, TheFinalHoldEndsAtOnceIfTheReaderHasTheCopy) {
  const std::uint64_t hold = owner_reads(read_kind::fetch);
  EXPECT_TRUE(says(release, copy_notice::kind::kept, hold));
  EXPECT_FALSE(held().evict());
  EXPECT_EQ(owner_reads(read_kind::fetch), 0U);
}

TEST_F(CopyLedger, TheFinalHoldServesACopyThatWasEvictedBeforeThePush) {
  EXPECT_TRUE(held().evict());
  const std::uint64_t hold = owner_reads(read_kind::fetch);
  EXPECT_FALSE(release);
  EXPECT_TRUE(reader_may_read(read_kind::task));
  EXPECT_TRUE(says(held().answer(), copy_notice::kind::evicted, hold));
  EXPECT_FALSE(held().release());
}

TEST_F(CopyLedger, TheFinalHoldEndsWithAnEvictedCopyThatIsNotReadAgain) {
  EXPECT_TRUE(held().evict());
  const std::uint64_t hold = owner_reads(read_kind::fetch);
  EXPECT_TRUE(says(ledger.end(given.stamp()), copy_notice::kind::kept, hold));
}

TEST_F(CopyLedger, EndedCopiesLeaveOneRecordWheneverTheirNoticesCome) {
  for (std::uint64_t step = 0; step != 100; ++step) {
    given = given_copy(10 + step * 37 % 100, read_kind::task);
    if (step % 2 == 0) owner_reads(read_kind::fetch);
    EXPECT_FALSE(ledger.end(given.stamp()));
    if (step % 2 != 0) owner_reads(read_kind::fetch);
    EXPECT_TRUE(says(release, copy_notice::kind::kept, 1));
  }
  EXPECT_EQ(ledger.size(), 1U);
}

}  // namespace
}  // namespace sidus::detail
