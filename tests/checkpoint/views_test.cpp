#include <gtest/gtest.h>

#include <numeric>
#include <span>
#include <type_traits>
#include <vector>

#include <sidus/opencl.hpp>
#include <sidus/row_major.hpp>

#include "support/helpers.hpp"

namespace sidus::test {
namespace {

using testing::ElementsAre;

std::vector<int> counting(std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

static_assert(std::is_convertible_v<view<int>, std::span<int>>);
static_assert(std::is_convertible_v<view<int>, std::span<const int>>);
static_assert(!std::is_convertible_v<view<const int>, std::span<int>>);
static_assert(!std::is_convertible_v<view<int, 1, strided>, std::span<int>>);
static_assert(!std::is_convertible_v<view<int, 2>, std::span<int>>);
static_assert(!std::is_convertible_v<view<int, 2, row_major>, view<int, 2>>);
static_assert(!std::is_convertible_v<view<int, 2, strided>, view<int, 2>>);
static_assert(std::is_convertible_v<view<int, 2, row_major>, view<const int, 2, strided>>);
static_assert(!std::is_constructible_v<view<int, 2, strided>, host_access<int, 2>>);
static_assert(std::is_trivially_copyable_v<view<int, 2, row_major>>);

TEST(Views, GiveASpanOnlyOfContiguousElements) {
  std::vector<int> values = counting(12);
  const view<int, 2> a(values.data(), {3, 4});
  EXPECT_THAT(a.subview(full_extent(), slice(1, 2)).span(), ElementsAre(3, 4, 5, 6, 7, 8));
  EXPECT_THAT(a.subview(slice(1, 2), slice(3, 1)).span(), ElementsAre(10, 11));
  EXPECT_EQ(a.transposed().span().size(), 12U);
  EXPECT_TRUE(a.subview(slice(3, 0), full_extent()).span().empty());
  EXPECT_THAT([&] { (void)a.subview(slice(0, 2), full_extent()).span(); }, throws("has gaps"));
  EXPECT_THAT([&] { (void)a.subview(1, full_extent()).span(); }, throws("has gaps"));
}

TEST(Views, HaveSubviewsOfTheSameElementsInEitherOrder) {
  std::vector<int> values = counting(60);
  const auto check = [](auto a) {
    const auto box = a.subview(slice(1, 2), full_extent(), slice(2, 3));
    static_assert(std::is_same_v<decltype(box), const decltype(a)>);
    EXPECT_EQ(box.size(), 24U);
    EXPECT_EQ(&box(1, 3, 2), &a(2, 3, 4));
    EXPECT_EQ(&a.subview(2, full_extent(), slice(1, 4))(3, 2), &a(2, 3, 3));
    EXPECT_EQ(&a.subview(full_extent(), slice(1, 2), 4)(2, 1), &a(2, 2, 4));
    EXPECT_EQ(&a.subview(1, full_extent(), 2)[3], &a(1, 3, 2));
    EXPECT_EQ(&*box.subview(1, 2, 0), &a(2, 2, 2));
    EXPECT_EQ(&a.transposed()(4, 1, 2), &a(2, 1, 4));
  };
  check(view<int, 3>(values.data(), {3, 4, 5}));
  check(view<const int, 3, row_major>(values.data(), {3, 4, 5}));
  check(view<int, 3, strided>(values.data(), {3, 4, 5}, {5, 15, 1}));
  EXPECT_EQ((view<int, 3, row_major>(values.data(), {3, 4, 5})(1, 2, 3)), 33);
}

TEST(Views, RefuseASubviewThatReachesOutside) {
  std::vector<int> values = counting(12);
  const view<int, 2> a(values.data(), {3, 4});
  EXPECT_THAT([&] { (void)a.subview(full_extent(), slice(2, 3)); },
              throws("3 indices from 2", "dimension 1", "is 4"));
  EXPECT_THAT([&] { (void)a.subview(3, full_extent()); }, throws("dimension 0"));
  EXPECT_THAT([&] { (void)a.subview(-1, full_extent()); }, throws("dimension 0"));
  EXPECT_THAT([&] { (void)a.subview(slice(1, SIZE_MAX), full_extent()); }, throws("dimension 0"));
}

TEST(RowMajor, BorrowsPaddedRowsAndCutsThemIntoBlocks) {
  runtime rt(cpus(2));
  std::vector<int> values(28, -1);
  const auto a = make_row_major(rt, "A", view<int, 2, row_major>(values.data(), {4, 6}, {7, 1}));
  const row_major_partition blocks(rt, a, split::blocks(2, 3));
  EXPECT_EQ(blocks.pieces(1), 3U);
  EXPECT_EQ(blocks.start(2, 1), 4U);
  for (std::size_t index = 0; index != blocks.size(); ++index) {
    rt.submit("fill", write(blocks[index]), [index](view<int, 2, row_major> block) {
      EXPECT_EQ(block.ld(), 7U);
      for (std::size_t i = 0; i != block.rows(); ++i)
        for (int& each : block.subview(i, full_extent())) each = static_cast<int>(index);
    });
  }
  rt.submit("mark", read_write(blocks(1, 2)), [](auto block) { block(0, 1) = 9; });
  rt.wait();
  EXPECT_THAT(std::span(values).subspan(7, 14), ElementsAre(0, 0, 1, 1, 2, 2, -1, 3, 3, 4, 4, 5, 9, -1));
}

TEST(RowMajor, ReachesAnOpenclKernelInItsOwnOrder) {
  const scoped_variable on_cpus("SIDUS_OPENCL_ON_CPUS", "1");
  runtime rt({.cpu_workers = 1, .cuda_devices = 0, .store_models = false});
  if (rt.workers(processor::opencl) == 0) GTEST_SKIP() << "there is no OpenCL device";
  const auto program = opencl_program::from_string(R"(
    kernel void number(global int* a, ulong ld) {
      a[get_global_id(0) * ld + get_global_id(1)] = 10 * get_global_id(0) + get_global_id(1);
    })");
  const auto a = make_row_major<int, 2>(rt, "A", {2, 3});
  rt.submit("number", write(a), on_opencl([&](opencl_queue& queue, auto a) {
              queue.launch(program, "number", {a.rows(), a.columns()}, a, std::uint64_t{a.ld()});
            }));
  const auto seen = rt.acquire(read(a));
  EXPECT_THAT(seen->span(), ElementsAre(0, 1, 2, 10, 11, 12));
}

}  // namespace
}  // namespace sidus::test
