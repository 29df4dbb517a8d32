#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/helpers.hpp"

namespace sidus::test {
namespace {

/// The parameter is the number of workers.
class Loops : public testing::TestWithParam<int> {
 protected:
  runtime rt{cpus(GetParam())};
};
INSTANTIATE_TEST_SUITE_P(Workers, Loops, testing::Values(1, 4));

TEST_P(Loops, RunEachIterationOnce) {
  for (const std::size_t size : {0, 1, 2, 7, 511, 512, 100'003}) {
    std::vector<int> visits(size);
    parallel_for(rt, "each", 0, size, [&](std::size_t i) { ++visits[i]; });
    parallel_for(rt, "chunks", 0, size, [&](std::size_t begin, std::size_t end) {
      for (; begin != end; ++begin) ++visits[begin];
    });
    EXPECT_EQ(std::ranges::count(visits, 2), size);
  }
}

TEST_P(Loops, TakeAnyRangeOfTheirIndexType) {
  using limits = std::numeric_limits<std::int32_t>;
  const auto length = [](std::int32_t begin, std::int32_t end) { return std::int64_t{end} - begin; };
  EXPECT_EQ(parallel_reduce(rt, "all", limits::min(), limits::max(), std::int64_t{0}, length), 0xFFFF'FFFF);
  EXPECT_EQ(parallel_reduce(rt, "negative", -5, 3, 0, [](int i) { return i; }), -12);
  EXPECT_EQ(parallel_reduce(
                rt, "backwards", 3, -5, 1, [](int i) { return i; }, std::multiplies{}),
            1);
  EXPECT_THAT([&] { parallel_for(rt, "mixed", -1, std::size_t{3}, [](std::size_t /*i*/) {}); },
              throws("\"mixed\" has a negative bound"));
}

TEST_P(Loops, CombineValuesInOrder) {
  const auto letter = [](int i) { return std::string(1, static_cast<char>('a' + i % 26)); };
  std::string expected;
  for (int i = 0; i != 20'000; ++i) expected += letter(i);
  EXPECT_EQ(parallel_reduce(rt, "letters", 0, 20'000, std::string(), letter), expected);
}

TEST_P(Loops, NestInEachOtherInBodiesAndInCallbacks) {
  const auto triangle = [&] {
    return parallel_reduce(rt, "rows", 0, 200, 0L, [&](int row) {
      return parallel_reduce(rt, "columns", 0, row, 0L, [](int /*column*/) { return 1; });
    });
  };
  long in_body = 0;
  long in_callback = 0;
  rt.submit(
      "body", [&] { in_body = triangle(); }, on_done([&] { in_callback = triangle(); }));
  EXPECT_EQ(triangle(), 19'900);
  rt.wait();
  EXPECT_EQ(in_body, 19'900);
  EXPECT_EQ(in_callback, 19'900);
}

TEST_P(Loops, StopAtAFailureAndReportItOnce) {
  constexpr std::int64_t endless = std::int64_t{1} << 60;
  std::atomic<int> calls{0};
  const auto fail_soon = [&](std::int64_t /*i*/) {
    if (++calls > 1000) throw std::runtime_error("oops");
  };
  EXPECT_THAT([&] { parallel_for(rt, "loop", 0, endless, fail_soon); },
              throws<task_error>("\"loop\" failed: oops"));
  EXPECT_NO_THROW(rt.wait());
  EXPECT_THAT([&] { parallel_for(rt, "loop", 0, endless, [&](std::int64_t /*i*/) { rt.cancel(); }); },
              throws<task_error>("cancelled"));
  EXPECT_NO_THROW(rt.wait());
}

TEST(LoopsOfFewIterations, UseAWorkerForEach) {
  runtime rt(cpus(3));
  std::atomic<int> arrived{0};
  parallel_for(rt, "meet", 0, 3, [&](int /*i*/) {
    ++arrived;
    spin_until([&] { return arrived == 3; });
  });
  EXPECT_EQ(arrived, 3);
}

}  // namespace
}  // namespace sidus::test
