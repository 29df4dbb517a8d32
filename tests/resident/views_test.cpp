#include <numeric>
#include <random>

#include "resident/fixture.hpp"

namespace sidus::test {
namespace {

constexpr std::size_t side = 64;
constexpr std::size_t matrix_bytes = side * side * sizeof(word);

class Views : public on_one_device {
 protected:
  void SetUp() override {
    on_one_device::SetUp();
    std::iota(numbers.begin(), numbers.end(), 0);
  }

  /// Each element becomes 69 times itself, plus its position in the handle.
  template <std::size_t Rank>
  void scramble(const handle<word, Rank>& part) {
    on_device(1, 0, read_write(part), read(part), read(part));
  }
  template <std::size_t Rank>
  void scramble_on_host(const handle<word, Rank>& part) {
    rt->submit("host", read_write(part), [](view<word, Rank> elements) {
      for (std::size_t at = 0; at != elements.size(); ++at)
        element(elements, at) = element(elements, at) * 69 + static_cast<word>(at);
    });
  }

  std::vector<word> numbers = std::vector<word>(side * side);
};

TEST_P(Views, OfAnyShapeSwitchOnTheDeviceAsOnTheHost) {
  std::mt19937 random(1);
  const auto below = [&](std::size_t limit) { return random() % limit; };
  for (int trial = 0; trial != 12; ++trial) {
    const std::array<std::size_t, 4> extents{1 + below(9), 1 + below(5), 1 + below(4), 1 + below(4)};
    const auto draw = [&] { return split::blocks(1 + below(3), 1 + below(3), 1 + below(2), 1 + below(2)); };
    const std::array splits{draw(), draw(), draw()};
    const auto run = [&](auto update) {
      const auto whole = rt->array<word>("whole", extents);
      rt->submit("count", write(whole), [](auto all) { std::iota(all.data(), all.data() + all.size(), 0); });
      const auto first = rt->partition(whole, splits[0]);
      const auto second = rt->partition(whole, splits[1]);
      const auto nested = rt->partition(second[0], splits[2]);
      update(whole);
      for (const auto* each : {&first, &second, &nested, &first, &nested}) {
        for (const auto& child : *each) update(child);
      }
      update(whole);
      return value_of(whole);
    };
    const std::uint64_t before = uploaded() + downloaded();
    const std::vector<word> found = run([&](const auto& part) { scramble(part); });
    EXPECT_EQ(uploaded() + downloaded() - before, 2 * found.size() * sizeof(word));
    EXPECT_EQ(found, run([&](const auto& part) { scramble_on_host(part); })) << "in trial " << trial;
  }
}

TEST_P(Views, SendTheHostOnlyTheChildThatItUses) {
  const auto whole = rt->matrix("A", numbers.data(), side, side, side);
  const auto rows = rt->partition(whole, split::rows(4));
  const auto columns = rt->partition(whole, split::columns(8));
  for (const auto& band : rows) scramble(band);
  EXPECT_EQ(value_of(columns[1])[0], side * 69 * 8 + side * 8 / 4);
  EXPECT_EQ(downloaded(), matrix_bytes / 8);

  rt->submit("mark", read_write(columns[1]), [](auto band) { band(0, 0) = 1; });
  scramble(whole);
  rt->wait();
  EXPECT_EQ(uploaded(), matrix_bytes + matrix_bytes / 8);
  EXPECT_EQ(numbers[8 * side], 69 + 8 * side);
}

TEST_P(Views, SendTheDeviceOnlyTheChildThatItUses) {
  const auto whole = rt->matrix("A", numbers.data(), side, side, side);
  const auto rows = rt->partition(whole, split::rows(4));
  const auto columns = rt->partition(whole, split::columns(4));
  scramble(rows[0]);
  scramble(columns[0]);
  rt->wait();
  EXPECT_EQ(uploaded(), matrix_bytes / 2);
}

TEST_P(Views, OfConstMemoryAreNeverWrittenBack) {
  const auto whole = rt->vector("A", std::as_const(numbers));
  const auto halves = rt->partition(whole, split::blocks(2));
  const auto result = rt->vector<word>("result", numbers.size() / 2);
  on_device(0, 0, write(result), read(whole), read(whole)).wait();
  on_device(0, 0, write(result), read(halves[1]), read(halves[1])).wait();
  EXPECT_EQ(rt->acquire(read(halves[0]))[5], 5);
  EXPECT_EQ(uploaded(), matrix_bytes);
  EXPECT_EQ(downloaded(), 0);
}

TEST_P(Views, PassAFailureOnToTheOtherView) {
  const auto whole = rt->matrix<word>("A", side, side);
  const auto rows = rt->partition(whole, split::rows(2));
  const auto columns = rt->partition(whole, split::columns(2));
  rt->submit("clear", write(whole), [](auto all) { std::fill_n(all.data(), all.size(), 0); });
  scramble(rows[0]);
  rt->submit("broken", read_write(rows[1]), [](auto /*band*/) { throw std::runtime_error("no such luck"); });
  scramble(columns[0]);
  EXPECT_THAT([&] { value_of(columns[1]); },
              testing::ThrowsMessage<task_error>(testing::HasSubstr("no such luck")));
  rt->discard(whole);
}

INSTANTIATE_TEST_SUITE_P(, Views, one_device_machines(), testing::PrintToStringParamName());

class Sweeps : public on_frozen_device {
 protected:
  void sweep(int rounds) {
    const auto rows = rt->partition(whole, split::rows(2));
    const auto columns = rt->partition(whole, split::columns(2));
    for (int round = 0; round != rounds; ++round) {
      for (const auto& band : rows) rt->submit("rows", read_write(band), count_one());
      for (const auto& band : columns) rt->submit("columns", read_write(band), count_one());
    }
  }

  std::vector<word> numbers = std::vector<word>(side * side);
  const handle<word, 2> whole = rt->matrix("A", numbers.data(), side, side, side);
};

TEST_F(Sweeps, AreIssuedWithoutWaitingForTheDevice) {
  sweep(2);
  rt->submit("whole", read_write(whole), count_one());
  EXPECT_TRUE(all_issued(9));
  rt->wait();
  EXPECT_THAT(numbers, testing::Each(5));
}

TEST_F(Sweeps, LeaveATryToAcquireNothingToWaitFor) {
  world.kernels_frozen = false;
  const auto rows = rt->partition(whole, split::rows(2));
  for (const auto& band : rows) rt->submit("rows", read_write(band), count_one());
  rt->wait();
  world.frozen = true;
  EXPECT_TRUE(rt->try_acquire(read(whole)).has_value());
  world.frozen = false;
}

TEST_F(Sweeps, GoThroughTheHostIfTheDeviceRefusesTheRoom) {
  world.kernels_frozen = false;
  world.capacity = matrix_bytes;
  sweep(2);
  rt->wait();
  EXPECT_THAT(numbers, testing::Each(4));
  EXPECT_GT(rt->counters().bytes_from_devices, matrix_bytes);
}

}  // namespace
}  // namespace sidus::test
