// for_each over local handles.

#include <numeric>
#include <set>

#include "loops.hpp"
#include "support/helpers.hpp"

namespace sidus::test {
namespace {

class LoopOn : public testing::TestWithParam<processor> {
 protected:
  void SetUp() override {
    if (rt.workers(GetParam()) == 0) GTEST_SKIP() << "there is no CUDA device";
  }
  runtime rt{{.cpu_workers = 2, .cuda_devices = GetParam() == processor::cuda ? 1 : 0, .opencl_devices = 0}};
  on_worker place{{GetParam(), 0}};
};

TEST_P(LoopOn, UpdatesAndReducesVectorsOfAnyLength) {
  for (const std::size_t size : {0, 1, 2, 9, 10, 11, 257, 600'001}) {
    std::vector<double> x(size), y(size, 1);
    std::iota(x.begin(), x.end(), 0);
    for (double& each : x) each = std::fmod(each, 101);
    double factor = 2, dot = 5;
    add_and_multiply(rt, rt.value("a", factor), rt.vector("x", x), rt.vector("y", y), rt.value("dot", dot),
                     place);
    std::vector<double> expected(size);
    std::ranges::transform(x, expected.begin(), [](double each) { return 1 + 2 * each; });
    EXPECT_EQ(y, expected);
    EXPECT_EQ(dot, std::inner_product(x.begin(), x.end(), expected.begin(), 5.0)) << size;
  }
}

TEST_P(LoopOn, CoversOnlyItsBoxOfMatricesWithGaps) {
  constexpr std::size_t rows = 150, columns = 37, ld = 153;
  std::vector<float> from(ld * columns), to(from.size(), -1), by_column(columns), expected = to;
  std::iota(from.begin(), from.end(), 0.0F);
  std::iota(by_column.begin(), by_column.end(), 7.0F);
  for (std::size_t j = 1; j != columns - 1; ++j) {
    for (std::size_t at = j * ld + 1; at != j * ld + rows - 1; ++at)
      expected[at] = from[at - 1] + 2 * from[at + ld] + by_column[j];
  }
  const auto least = rt.value<float>("least");
  filter(rt, rt.matrix("to", to.data(), rows, columns, ld), rt.matrix("from", from.data(), rows, columns, ld),
         rt.vector("by column", by_column), least, place);
  EXPECT_EQ(to, expected);
  EXPECT_EQ(*rt.acquire(read(least)), expected[ld + 1]);
}

INSTANTIATE_TEST_SUITE_P(, LoopOn, testing::Values(processor::cpu, processor::cuda),
                         [](const auto& each) { return each.param == processor::cpu ? "Cpus" : "Cuda"; });

TEST(LocalLoop, SharesItsPointsAmongWorkersAndSumsTheSameBitsOnAnyNumber) {
  std::set<double> sums;
  for (const int workers : {1, 3}) {
    runtime rt(cpus(workers));
    const auto sum = rt.value<double>("sum");
    std::atomic<bool> has_met{workers == 1};
    for_each(rt, "sum", box<2>{{-50, 0}, {50, 300}}, reduce(sum, 0, std::plus{}),
             [&](point<2> i, double& part) {
               // The first point waits for another worker to take the last.
               if (i == point<2>{49, 299}) has_met = true;
               if (i == point<2>{-50, 0}) spin_until([&] { return has_met.load(); });
               part += 1 / (0.5 + static_cast<double>(i[0] + 7 * i[1]));
             });
    sums.insert(*rt.acquire(read(sum)));
  }
  EXPECT_EQ(sums.size(), 1);
}

TEST(LocalLoop, ReportsItsMistakes) {
  runtime rt(cpus(2));
  const auto x = rt.vector<int>("x", 10'000), y = rt.vector<int>("y", 9'999);
  const auto set_both = [](point<1> i, cells<int> a, cells<int> b) { a(i) = b(i) = 0; };
  EXPECT_THAT([&] { for_each(rt, "twice", write(x), write(x), set_both); },
              throws("\"twice\"", "independent"));
  EXPECT_THAT([&] { for_each(rt, "empty", write(x), write(handle<int>()), set_both); }, throws("\"empty\""));
  EXPECT_THAT(
      [&] {
        for_each(rt, "vast", box<1>{{0}, {std::ptrdiff_t{1} << 62}}, write(x), write(y), set_both);
      },
      throws("\"vast\"", "2^60"));
  for_each(rt, "long", write(x), write(y), set_both);
  EXPECT_THAT([&] { rt.wait(); }, throws<task_error>("outside a handle", "9999"));
}

}  // namespace
}  // namespace sidus::test
