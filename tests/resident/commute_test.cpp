#include "resident/fixture.hpp"

namespace sidus::test {
namespace {

class Commuters : public on_frozen_device {};

TEST_F(Commuters, AreIssuedBehindEachOtherAndBehindTheirNeighbours) {
  word count = 0;
  const auto total = rt->value("total", count);
  for (int round = 0; round != 2; ++round) {
    rt->submit("update", read_write(total), count_one());
    for (int index = 0; index != 4; ++index) rt->submit("commute", commute(total), count_one());
  }
  EXPECT_TRUE(all_issued(10));
  rt->wait();
  EXPECT_EQ(count, 10);
}

TEST_F(Commuters, OnTheHostWaitForThoseInTheStreams) {
  word count = 0;
  const auto total = rt->value("total", count);
  for (int index = 0; index != 3; ++index) rt->submit("commute", commute(total), count_one());
  const task on_host = rt->submit("double", commute(total), [](word& number) { number *= 2; });
  EXPECT_TRUE(all_issued(3));
  on_host.wait();
  rt->wait();
  EXPECT_EQ(count, 6);
}

TEST_F(Commuters, OvertakeOneThatIsLate) {
  word count = 0;
  const auto total = rt->value("total", count);
  event late(*rt, "late");
  rt->submit("late", commute(total), after(late), count_one());
  for (int index = 0; index != 3; ++index) rt->submit("commute", commute(total), count_one());
  EXPECT_TRUE(all_issued(3));
  late.set();
  rt->wait();
  EXPECT_EQ(count, 4);
}

}  // namespace
}  // namespace sidus::test
