#include "problem.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <limits>
#include <stdexcept>
#include <vector>

#include "check.hpp"
#include "matrices.hpp"
#include "support.hpp"

namespace examples::cholesky {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

options parse(std::vector<const char*> words) {
  words.insert(words.begin(), "solve");
  return parse_options(static_cast<int>(words.size()), words.data());
}

problem within_100_megabytes(const std::vector<const char*>& words, int ranks = 1) {
  return prepare(parse(words), 0, ranks, false, memory_budget(100e6));
}

auto refused_as(const char* text) { return ThrowsMessage<std::runtime_error>(HasSubstr(text)); }

TEST(Options, WantExactlyOneMatrix) {
  EXPECT_THAT([] { return parse({}); }, refused_as("exactly one of"));
  EXPECT_THAT([] { return parse({"a.mtx", "--dense", "5"}); }, refused_as("exactly one of"));
}

TEST(Options, TakeSizesOnlyAsPositiveDecimals) {
  EXPECT_EQ(parse({"--dense", "010"}).dense, 10U);
  for (const char* size : {"0", "-1", "1e3", "ten", "99999999999999999999"}) {
    EXPECT_THAT([&] { return parse({"a.mtx", "--tile", size}); }, refused_as(size));
  }
}

TEST(Laplacian, HasTheOrderAskedForEvenIfThatIsNoSquare) {
  EXPECT_EQ(
      as_table(laplacian_matrix(5)),
      (table{{4, -1, 0, -1, 0}, {-1, 4, -1, 0, -1}, {0, -1, 4, 0, 0}, {-1, 0, 0, 4, -1}, {0, -1, 0, -1, 4}}));
}

TEST(Problem, ShrinksATileToTheMatrix) {
  EXPECT_EQ(within_100_megabytes({"--dense", "9", "--tile", "18446744073709551615"}).pattern.blocks().tile,
            9U);
}

TEST(Problem, HasLargerTilesForAGpu) {
  const auto tile = [](const char* order, bool uses_gpus) {
    return prepare(parse({"--dense", order}), 0, 1, uses_gpus, memory_budget(1e10)).pattern.blocks().tile;
  };
  EXPECT_EQ(tile("16384", false), 512U);
  EXPECT_EQ(tile("16384", true), 1024U);
  EXPECT_EQ(tile("32768", false), 1024U);
  EXPECT_EQ(tile("32768", true), 2048U);
}

TEST(Problem, IsRefusedForItsOrderItsFillOrItsTiles) {
  const std::vector<std::vector<const char*>> too_large{{"--dense", "18446744073709551615", "--tile", "1"},
                                                        {"--laplacian", "18446744073709551615"},
                                                        {"--laplacian", "100000"},
                                                        {"--laplacian", "10000", "--tile", "10000"},
                                                        {"--dense", "1000", "--tile", "1"}};
  for (const auto& words : too_large) {
    EXPECT_THAT([&] { return within_100_megabytes(words); }, refused_as("too large")) << words[1];
  }
}

TEST(Problem, FitsOnManyRanksWhenItDoesNotOnOne) {
  EXPECT_THAT([] { return within_100_megabytes({"--dense", "8000"}); }, refused_as("too large"));
  EXPECT_EQ(within_100_megabytes({"--dense", "8000"}, 16).pattern.tile_count(), 32U * 33 / 2);
}

TEST(BackwardError, IsTheResidualOverTheSizesOfBothSides) {
  const std::vector<double> x{1, -2};
  const product ax = multiply(listed_matrix(2, {{0, 0, 4}, {1, 0, -1}, {1, 1, 3}}), x);
  EXPECT_THAT(ax.values, ElementsAre(6, -7));
  EXPECT_DOUBLE_EQ(backward_error(ax, x, std::vector<double>{6, -10}), 3.0 / (5 * 2 + 10));
}

TEST(BackwardError, IsNanForASolutionThatIsNotFinite) {
  for (const double bad :
       {std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity()}) {
    const std::vector<double> x{1, bad, 1};
    EXPECT_TRUE(std::isnan(backward_error(multiply(laplacian_matrix(3), x), x, std::vector<double>(3, 1))));
  }
}

}  // namespace
}  // namespace examples::cholesky
