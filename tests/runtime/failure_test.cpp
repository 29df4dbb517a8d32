#include <stdexcept>

#include "support/helpers.hpp"

namespace sidus::test {
namespace {

class Failure : public testing::Test {
 protected:
  task break_x() {
    return rt.submit(std::string("breaker"), write(x),
                     [](int& /*value*/) { throw std::domain_error("bad pivot"); });
  }
  task copy(const handle<int, 0>& to, const handle<int, 0>& from) {
    return rt.submit("copy", write(to), read(from), [this](int& out, const int& in) {
      ++copies;
      out = in;
    });
  }

  std::atomic<int> copies{0};
  runtime rt{cpus(2)};
  handle<int, 0> x = rt.value<int>("x");
  handle<int, 0> y = rt.value<int>("y");
  handle<int, 0> z = rt.value<int>("z");
};

TEST_F(Failure, FollowsTheDataAndSparesOtherTasks) {
  break_x();
  copy(y, x);
  const task skipped = copy(z, y);
  bool other_ran = false;
  rt.submit("other", [&] { other_ran = true; });
  const auto says_why = throws<task_error>("failure_test.cpp:", "task \"breaker\" failed: bad pivot");
  EXPECT_THAT([&] { rt.wait(); }, says_why);
  EXPECT_THAT([&] { skipped.wait(); }, says_why);
  EXPECT_THAT([&] { z.wait(); }, says_why);
  EXPECT_THAT([&] { return rt.acquire(read(z)); }, says_why);
  EXPECT_EQ(copies, 0);
  EXPECT_TRUE(other_ran);
  EXPECT_NO_THROW(rt.wait());
}

TEST_F(Failure, KeepsWhatTheBodyThrew) {
  try {
    break_x().wait();
    ADD_FAILURE() << "the wait did not throw";
  } catch (const task_error& failed) {
    EXPECT_THROW(std::rethrow_exception(failed.cause()), std::domain_error);
  }
}

TEST_F(Failure, APureWriteClearsIt) {
  break_x();
  rt.submit("mend", write(x), [](int& value) { value = 4; });
  copy(y, x);
  EXPECT_EQ(*rt.acquire(read(y)), 4);
  EXPECT_THROW(rt.wait(), task_error);
}

TEST_F(Failure, ATaskSkippedLaterIsReportedAgain) {
  break_x();
  EXPECT_THROW(rt.wait(), task_error);
  copy(y, x);
  EXPECT_THROW(rt.wait(), task_error);
}

TEST_F(Failure, ACallbackHearsOfIt) {
  break_x();
  int heard = 0;
  const auto listen =
      on_done([&](const std::exception_ptr& failure) { heard = 10 * heard + (failure ? 1 : 2); });
  EXPECT_THROW(rt.submit(
                     "skipped", read(x), [](const int& /*value*/) {}, listen)
                   .wait(),
               task_error);
  rt.submit(
        "fine", [] {}, listen)
      .wait();
  EXPECT_EQ(heard, 12);
}

TEST_F(Failure, OfACallbackIsReported) {
  rt.submit(
      "fine", [] {}, on_done([] { throw 3; }));
  EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("\"fine\"", "not a std::exception"));
}

}  // namespace
}  // namespace sidus::test
