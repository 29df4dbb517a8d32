// The state machines of the MPI layer, without MPI.

#include <gmock/gmock.h>

#include <deque>
#include <random>

#include "distribution/ownership.hpp"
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
      ASSERT_EQ(writing ? view.after_write(user) : view.before_read(user), expected) << "step " << step;
      ++rank;
    }
    users_version = version[owner] = current;
  }
}

}  // namespace
}  // namespace sidus::detail
