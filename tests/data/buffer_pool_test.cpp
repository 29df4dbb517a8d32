#include "data/buffer_pool.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <random>
#include <span>
#include <vector>

namespace sidus::detail {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

class BufferPool : public testing::Test {
 protected:
  buffer_pool::source source(bool divisible, std::size_t limit = std::size_t{1} << 30) {
    return {[this](std::size_t bytes) {
              ++made;
              return std::malloc(bytes);
            },
            [this](void* slab) {
              ++returned;
              std::free(slab);
            },
            divisible, limit};
  }
  void TearDown() override { EXPECT_EQ(made, returned); }

  int made = 0;
  int returned = 0;
};

TEST_F(BufferPool, LiveBuffersNeverOverlap) {
  buffer_pool pool(source(true));
  std::mt19937 random(3);
  std::vector<std::span<char>> live(40);
  for (int step = 0; step != 3000; ++step) {
    const std::size_t slot = random() % live.size();
    const auto mark = static_cast<char>(slot);
    if (!live[slot].empty()) {
      ASSERT_EQ(std::ranges::count(live[slot], mark), std::ssize(live[slot]));
      pool.free(live[slot].data());
    }
    const std::size_t bytes = 1 + random() % 100'000;
    live[slot] = {static_cast<char*>(pool.allocate(bytes)), bytes};
    std::ranges::fill(live[slot], mark);
  }
  EXPECT_LE(made, 2);
}

TEST_F(BufferPool, FreedNeighboursMergeIntoALargerBuffer) {
  buffer_pool pool(source(true));
  for (void* quarter : {pool.allocate(mebibyte), pool.allocate(mebibyte), pool.allocate(mebibyte)})
    pool.free(quarter);
  EXPECT_NE(pool.allocate(4 * mebibyte), nullptr);
  EXPECT_EQ(made, 1);
}

TEST_F(BufferPool, IndivisibleBuffersAreReusedAtTheirOwnSizeOnly) {
  buffer_pool pool(source(false));
  void* large = pool.allocate(4096);
  pool.free(large);
  EXPECT_NE(pool.allocate(512), large);
  EXPECT_EQ(pool.allocate(4096), large);
}

TEST_F(BufferPool, IdleSlabsMakeWayWhenTheSourceIsFull) {
  buffer_pool pool(source(true, 10 * mebibyte));
  void* first = pool.allocate(6 * mebibyte);
  EXPECT_EQ(pool.allocate(8 * mebibyte), nullptr);
  pool.free(first);
  EXPECT_NE(pool.allocate(8 * mebibyte), nullptr);
}

TEST_F(BufferPool, TightBuffersFillALimitThatASlabWouldSplit) {
  buffer_pool pool(source(true, 5120));
  void* first = pool.allocate(2048);
  ASSERT_EQ(pool.allocate(3072), nullptr);
  pool.free(first);
  const buffer_pool::tightness tight(pool, 5120);
  EXPECT_NE(pool.allocate(2048), nullptr);
  EXPECT_NE(pool.allocate(3072), nullptr);
  EXPECT_EQ(pool.allocate(1), nullptr);
}

}  // namespace
}  // namespace sidus::detail
