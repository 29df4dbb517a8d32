// The host's budget, and the disk behind it.

#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "support/helpers.hpp"

namespace sidus::test {
namespace {

constexpr std::size_t length = 4096;
constexpr std::size_t tile = length * sizeof(int);

class Paging : public testing::Test {
 protected:
  void SetUp() override {
    directory = testing::TempDir() + "sidus-paging-XXXXXX";
    ASSERT_NE(mkdtemp(directory.data()), nullptr);
    wanted.host_memory = 4 * tile;
    wanted.disk_directory = directory;
  }
  void TearDown() override {
    EXPECT_TRUE(std::filesystem::is_empty(directory));
    std::filesystem::remove_all(directory);
  }

  /// Tile i ends up full of the sum of the numbers up to i.
  void compute(std::size_t count) {
    rt = std::make_unique<runtime>(wanted);
    for (std::size_t i = 0; i != count; ++i) {
      tiles.push_back(rt->vector<int>("tile", length));
      rt->submit("fill", write(tiles[i]), [i](view<int> to) { std::ranges::fill(to, static_cast<int>(i)); });
    }
    for (std::size_t i = 1; i != count; ++i) {
      rt->submit("add", read_write(tiles[i]), read(tiles[i - 1]), [](view<int> to, view<const int> from) {
        for (std::size_t at = 0; at != length; ++at) to[at] += from[at];
      });
    }
  }
  void check_values() {
    for (std::size_t i = 0; i != tiles.size(); ++i) {
      const auto value = rt->acquire(read(tiles[i]));
      EXPECT_EQ(std::ranges::count(value, static_cast<int>(i * (i + 1) / 2)), length) << i;
    }
  }

  std::string directory;
  settings wanted = cpus(6);
  std::unique_ptr<runtime> rt;
  std::vector<handle<int>> tiles;
};

TEST_F(Paging, AWorkingSetManyTimesTheBudgetStaysWithinIt) {
  compute(100);
  rt->wait();  // A host access does not wait for room.
  check_values();
  EXPECT_EQ(rt->memories().front().peak, 4 * tile);
  EXPECT_GE(rt->memories().back().used, 96 * tile);
  // What is clean is not written again.
  check_values();
  const std::uint64_t written = rt->memories().back().bytes_in;
  check_values();
  EXPECT_EQ(rt->memories().back().bytes_in, written);
}

TEST_F(Paging, HostAccessesStayPutEvenOverTheBudget) {
  compute(20);
  std::vector<host_access<const int, 1>> held;
  for (std::size_t i = 0; i != 6; ++i) held.push_back(rt->acquire(read(tiles[i])));
  check_values();
  rt->submit("more", read(tiles[10]), [](auto /*elements*/) {}).wait();
  EXPECT_EQ(held[5][7], 15);
}

TEST_F(Paging, HintsBringAValueBackAndChooseTheNextToGo) {
  compute(20);
  check_values();
  rt->wont_use(tiles[19]);
  rt->prefetch(tiles[0], processor::cpu);
  rt->wait();
  const std::uint64_t loaded = rt->memories().back().bytes_out;
  for (const std::size_t i : {0, 16, 17, 18}) rt->acquire(read(tiles[i])).release();
  EXPECT_EQ(rt->memories().back().bytes_out, loaded);
}

TEST_F(Paging, AFullDiskIsAnErrorAndLosesNoValue) {
  wanted.disk_space = 5 * tile;
  compute(30);
  EXPECT_THAT([&] { rt->wait(); }, throws<task_error>(directory, "disk_space", "no value is lost"));
  check_values();
}

TEST_F(Paging, ADiskThatStopsTakingWritesIsAnErrorAndLosesNoValue) {
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small{5 * tile + 100, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  compute(30);
  std::string message;
  try {
    rt->wait();
  } catch (const task_error& failure) {
    message = failure.what();
  }
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(message, testing::HasSubstr("File too large"));
  check_values();
  EXPECT_LE(rt->memories().front().used, 4 * tile);
}

TEST_F(Paging, ADirectoryThatTakesNoFileIsAnErrorAtTheStart) {
  wanted.disk_directory = directory + "/absent";
  EXPECT_THAT([&] { compute(1); }, throws("disk_directory", "absent", "No such file"));
}

TEST_F(Paging, ATaskThatNeedsMoreThanTheBudgetFailsWithBothSizes) {
  compute(5);
  EXPECT_THAT([&] { rt->submit("all", read(tiles), [](auto /*views*/) {}).wait(); },
              throws<task_error>("needs 81920 bytes", "budget is 65536"));
  check_values();
}

TEST_F(Paging, WithoutADiskTheBudgetFailsTheTaskThatWouldExceedIt) {
  wanted.disk_directory.reset();
  compute(4);
  check_values();
  const auto extra = rt->vector<int>("extra", 1);
  const auto fill = [&] { rt->submit("fill", write(extra), [](auto /*elements*/) {}).wait(); };
  EXPECT_THAT(fill, throws<task_error>("4 bytes of \"extra\"", "budget of 65536"));
  rt->release(std::move(tiles.back())).wait();
  tiles.pop_back();
  EXPECT_NO_THROW(fill());
}

}  // namespace
}  // namespace sidus::test
