// The program's own memory on a device, and pinned. A simulated device takes any memory for its own.

#include <vector>

#include "support/helpers.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

class DeviceHome : public testing::Test {
 protected:
  static constexpr worker home{processor::cuda, 1};

  DeviceHome() {
    world.devices = 2;
    rt = simulate(world, {.cpu_workers = 1});
    x = rt->vector("x", memory.data(), memory.size(), home);
  }

  task add_on(worker device, int amount) {
    return rt->submit("add", read_write(x), on_worker(device),
                      on_cuda([amount](cuda_queue& queue, view<int> own) {
                        static_cast<simulated_queue&>(queue).enqueue([own, amount] { add(own, amount); });
                      }));
  }
  task add_on_host(const handle<int>& part, int amount) {
    return rt->submit("add", read_write(part), arguments(amount), add);
  }
  static void add(view<int> own, int amount) {
    for (int& each : own) each += amount;
  }
  [[nodiscard]] bool memory_has(int value) const { return memory == std::vector(memory.size(), value); }

  std::vector<int> memory = std::vector(64, 1);
  simulation world;
  std::unique_ptr<runtime> rt;
  handle<int> x;
};

TEST_F(DeviceHome, TasksThereUseTheMemoryInPlace) {
  add_on(home, 2);
  rt->wait();
  EXPECT_TRUE(memory_has(3));
  x = {};
  EXPECT_EQ(world.allocations + world.uploads + world.downloads, 0);
  EXPECT_EQ(rt->memories().front().peak, 0);
}

TEST_F(DeviceHome, EachWaitBringsTheValueBackFromElsewhere) {
  add_on_host(x, 1);
  rt->wait(no_write_back);
  EXPECT_TRUE(memory_has(1));
  rt->wait();
  EXPECT_TRUE(memory_has(2));
  add_on({processor::cuda, 0}, 1);
  x.wait();
  EXPECT_TRUE(memory_has(3));
  const auto halves = rt->partition(x, split::blocks(2));
  for (const auto& half : halves) add_on_host(half, 1);
  rt->wait();
  EXPECT_TRUE(memory_has(4));
  const reduction<int> sum(0, std::plus{});
  rt->submit("contribute", reduce(x, sum), arguments(1), add);
  rt->wait();
  EXPECT_TRUE(memory_has(5));
}

TEST_F(DeviceHome, SoDoesTheEndOfTheHandle) {
  const auto halves = rt->partition(x, split::blocks(2));
  for (const auto& half : halves) add_on_host(half, 1);
  x = {};
  EXPECT_TRUE(memory_has(2));
  x = rt->vector("again", memory.data(), memory.size(), home);
  add_on_host(x, 1);
  rt->release(std::move(x)).wait();
  EXPECT_TRUE(memory_has(3));
}

TEST_F(DeviceHome, SoDoesTheEndOfTheRuntime) {
  add_on_host(x, 1);
  rt.reset();
  EXPECT_TRUE(memory_has(2));
}

TEST_F(DeviceHome, AFailedValueIsReportedOnce) {
  rt->submit("throws", read_write(x), [](view<int> /*x*/) { throw std::runtime_error("broken"); });
  const task released = rt->release(std::move(x));
  EXPECT_THAT([&] { released.wait(); }, throws<task_error>("broken"));
  EXPECT_THROW(rt->wait(), task_error);
  rt->wait();
}

TEST_F(DeviceHome, MemoryThatCannotBeOneIsRefusedByName) {
  int other[8] = {};
  EXPECT_THAT([&] { (void)rt->vector("y", &memory[8], 8, home); }, throws("\"y\"", "overlaps that of \"x\""));
  EXPECT_THAT([&] { (void)rt->matrix("y", other, 2, 2, 4, home); }, throws("\"y\"", "gaps"));
  EXPECT_THAT(
      [&] {
        (void)rt->vector("y", other, 8, {processor::cuda, 2});
      },
      throws("CUDA device 2", "has 2"));
  EXPECT_THAT([&] { (void)rt->vector("y", other, 8, {processor::opencl, 0}); }, throws("of a CUDA device"));
  world.holds = [](int /*device*/, const void* /*address*/) { return false; };
  EXPECT_THAT([&] { (void)rt->vector("y", other, 8, home); }, throws("not in that device's memory"));
}

using pinned_ints = std::vector<int, pinned_allocator<int>>;

TEST(PinnedAllocator, PinsEachBlockUntilItOrTheRuntimeEnds) {
  simulation world;
  auto rt = simulate(world);
  pinned_ints kept(1000, 7, *rt);
  {
    pinned_ints brief(10, *rt);
    EXPECT_EQ(world.pinned_blocks, 2);
    brief = pinned_ints(20, *rt);
    EXPECT_EQ(world.pinned_blocks, 2);
  }
  EXPECT_EQ(world.pinned_blocks, 1);
  rt.reset();
  EXPECT_EQ(world.pinned_blocks, 0);
  kept.resize(5000);
  EXPECT_EQ(kept[999], 7);
}

TEST(PinnedAllocator, GivesOrdinaryMemoryWhereNoneCanBePinned) {
  simulation world;
  world.can_pin = false;
  for (const int devices : {0, 1}) {
    world.devices = devices;
    const auto rt = simulate(world);
    pinned_ints values(3, 1, *rt);
    rt->submit("set", read_write(rt->vector("values", values)), [](view<int> own) { own[2] = 5; });
    EXPECT_THAT(values, testing::ElementsAre(1, 1, 5));
    EXPECT_THROW((void)values.get_allocator().allocate(std::size_t{1} << 63), std::bad_alloc);
  }
  EXPECT_EQ(world.pinned_blocks, 0);
}

}  // namespace
}  // namespace sidus::test
