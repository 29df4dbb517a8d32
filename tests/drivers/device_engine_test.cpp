// What the engine does with a device, watched on a simulated one.

#include <algorithm>
#include <functional>
#include <mutex>
#include <set>

#include "runtime/discovery.hpp"
#include "support/blend.hpp"
#include "support/helpers.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

class DeviceEngine : public testing::Test {
 protected:
  task update(const handle<word>& out, const handle<word>& in, bodies where = bodies::cuda) {
    return blend(*rt, where, read_write(out), read(in), read(in), 1);
  }
  void await_kernels(int count) {
    spin_until([&] { return device.kernels_enqueued >= count; });
  }

  simulation device;
  std::vector<word> x_memory = std::vector<word>(8, 1);
  std::vector<word> y_memory = x_memory;
  std::unique_ptr<runtime> rt = simulate(device, cpus(2));
  handle<word> x = rt->vector("x", x_memory);
  handle<word> y = rt->vector("y", y_memory);
};

TEST_F(DeviceEngine, AChainIsIssuedInOneStreamBeforeItsFirstKernelEnds) {
  device.frozen = true;
  const task first = update(x, x);
  for (int i = 1; i != 8; ++i) update(x, x);
  await_kernels(8);
  EXPECT_FALSE(first.done());
  EXPECT_EQ(device.stream_waits, 1) << "only the first kernel waits, for its upload";
  device.frozen = false;
}

TEST_F(DeviceEngine, ARecursionNeedsMemoryForItsDepthAndNotItsWidth) {
  constexpr int levels = 14;
  for (const int priority : {0, 3}) {
    std::atomic<int> waiting{0};
    int most_waiting = 0;
    int calls = 0;
    std::mutex lock;
    const std::function<void(int)> spawn = [&](int level) {
      ++waiting;
      rt->submit("branch", sidus::priority{priority}, on_cuda([&, level](cuda_queue& /*queue*/) {
                   const std::lock_guard held(lock);
                   ++calls;
                   most_waiting = std::max(most_waiting, waiting--);
                   for (int child = 0; child != 2 && level != levels; ++child) spawn(level + 1);
                 }));
    };
    spawn(0);
    rt->wait();
    EXPECT_EQ(calls, (2 << levels) - 1);
    EXPECT_LT(most_waiting, 1 << (levels - 4));
  }
}

TEST(DeviceBacklog, TheTasksThatOneBodySubmitsKeepTheirOrderHoweverMany) {
  simulation device;
  const auto rt = simulate(device, {.cpu_workers = 0, .policy = "work_stealing", .stream_threads = false});
  std::vector<int> order;
  rt->submit("parent", on_cuda([&](cuda_queue& /*queue*/) {
               for (int child = 0; child != 500; ++child)
                 rt->submit("child", on_cuda([&, child](cuda_queue& /*queue*/) { order.push_back(child); }));
             }));
  rt->wait();
  EXPECT_EQ(order.size(), 500U);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST_F(DeviceEngine, AWaitCopiesOnlyWhatIsOutOfDateAndTheDeviceKeepsItsCopy) {
  const auto owned = rt->vector<word>("owned", 8);
  for (int round = 0; round != 3; ++round) {
    update(x, y);
    blend(*rt, bodies::cuda, write(owned), read(y), read(y), 0);
    x.wait(no_write_back);
    rt->wait(no_write_back);
  }
  EXPECT_EQ(device.downloads, 0);
  EXPECT_EQ(x_memory[0], 1U);
  rt->wait();
  rt->wait();
  owned.wait();
  EXPECT_EQ(device.downloads, 1);
  EXPECT_NE(x_memory[0], 1U);
  update(x, y);
  rt->discard(x);
  rt->wait();
  EXPECT_EQ(device.uploads, 2);
  EXPECT_EQ(device.downloads, 1);
}

TEST_F(DeviceEngine, RunAheadIsBoundedSoThatUrgentTasksOvertake) {
  device.frozen = true;
  for (int i = 0; i != 2000; ++i) update(x, x);
  await_kernels(8);
  int issued_before = 0;
  rt->submit("urgent", priority(1),
             on_cuda([&](cuda_queue& /*queue*/) { issued_before = device.kernels_enqueued; }));
  device.frozen = false;
  rt->wait();
  EXPECT_LE(issued_before, 256);
}

TEST_F(DeviceEngine, TheCopyForAHostReaderIsIssuedBehindTheKernelAndTheReaderWaits) {
  device.frozen = true;
  auto held = rt->acquire(read_write(x));
  update(x, x);
  const task reader = update(y, x, bodies::cpu);
  held.release();
  spin_until([&] { return device.downloads == 1; });
  EXPECT_FALSE(reader.done());
  device.frozen = false;
  reader.wait();
  EXPECT_EQ(device.downloads, 1);
}

TEST_F(DeviceEngine, AValueIsCopiedOnlyWhereItIsMissing) {
  const auto out = rt->vector<word>("out", 8);
  for (int i = 0; i != 10; ++i) blend(*rt, bodies::cuda, write(out), read(x), read(x), 0);
  update(y, x, bodies::cpu);
  rt->wait();
  EXPECT_EQ(device.uploads, 1);
  EXPECT_EQ(device.downloads, 0);
  for (int i = 0; i != 10; ++i) update(y, out, bodies::cpu);
  rt->wait();
  EXPECT_EQ(device.downloads, 1);
}

TEST_F(DeviceEngine, IndependentTasksUseSeveralStreams) {
  device.frozen = true;
  std::vector<cuda_queue*> queues(4);
  std::atomic<int> issued{0};
  for (cuda_queue*& slot : queues) {
    rt->submit("look", on_cuda([&](cuda_queue& queue) {
                 slot = &queue;
                 ++issued;
               }));
  }
  spin_until([&] { return issued == 4; });
  device.frozen = false;
  EXPECT_EQ(std::set(queues.begin(), queues.end()).size(), 4U);
}

TEST_F(DeviceEngine, BuffersOfEndedHandlesAreReused) {
  for (int i = 0; i != 100; ++i) {
    const auto temporary = rt->vector<word>("temporary", 1 << 18);
    rt->submit("touch", write(temporary), on_cuda([](cuda_queue& /*queue*/, auto /*elements*/) {})).wait();
  }
  EXPECT_EQ(device.allocations, 1);
}

TEST_F(DeviceEngine, WithoutRoomATaskRunsOnTheCpusOrFailsWithItsSize) {
  device.capacity = 0;
  for (int i = 0; i != 50; ++i) update(x, y, bodies::all);
  EXPECT_NO_THROW(rt->wait());
  EXPECT_EQ(device.kernels_enqueued, 0);
  EXPECT_THAT([&] { update(x, y).wait(); },
              throws<task_error>("has no room for the 512 bytes that it needs"));
}

TEST_F(DeviceEngine, AFaultFailsPendingTasksAndSoleCopiesAndTheCpusGoOn) {
  const auto sole = rt->vector<word>("sole", 8);
  blend(*rt, bodies::cuda, write(sole), read(y), read(y), 0).wait();
  device.frozen = true;
  update(x, y);
  const task last = update(x, y);
  await_kernels(3);
  device.broken = true;
  EXPECT_THAT([&] { last.wait(); },
              throws<task_error>("simulated device 0 has failed: the simulation says so"));
  EXPECT_THAT([&] { return rt->acquire(read(sole)); }, throws<task_error>("\"sole\" is lost"));
  EXPECT_THAT([&] { update(y, y).wait(); }, throws<task_error>("has failed"));
  EXPECT_THROW(rt->wait(), task_error);

  std::ranges::fill(rt->acquire(write(y)), 1);
  blend(*rt, bodies::all, write(x), read(y), read(y), 0);
  EXPECT_EQ(rt->acquire(read(x))[0], 38U);
}

class named_device final : public detail::accelerator {
 public:
  using accelerator::accelerator;
  void* allocate(std::size_t /*bytes*/) noexcept override { return nullptr; }
  void free(void* /*buffer*/) noexcept override {}
  void start() override {}
  std::unique_ptr<detail::stream> open_stream() override { return nullptr; }
  void* allocate_pinned(std::size_t /*bytes*/) noexcept override { return nullptr; }
  void free_pinned(void* /*memory*/) noexcept override {}
  bool copies_directly(const void* /*memory*/, std::size_t /*bytes*/) override { return false; }
};

/// The devices that a rank takes when CUDA sees the GPUs `by_cuda`, and OpenCL `by_opencl`.
std::string chosen(const std::string& by_cuda, const std::string& by_opencl, const settings& wanted = {},
                   detail::host_share share = {}) {
  const auto driver = [](processor kind, const std::string& gpus) {
    return [=](const settings& /*wanted*/, detail::discovery& found) {
      for (const char gpu : gpus) {
        const std::string name = std::string(detail::name_of(kind)) + ' ' + gpu;
        found.devices.push_back(std::make_unique<named_device>(detail::device_info{kind, name, {{gpu}}}));
      }
    };
  };
  const detail::hardware found = find_hardware(
      wanted, share, {nullptr, driver(processor::cuda, by_cuda), driver(processor::opencl, by_opencl)});
  std::string names;
  for (const auto& each : found.accelerators) names += each->info.name + ';';
  return names;
}

TEST(Discovery, AGpuThatBothDriversSeeIsUsedOnce) {
  EXPECT_EQ(chosen("a", "ba"), "CUDA a;OpenCL b;");
  EXPECT_EQ(chosen("a", "a", {.cuda_devices = 0}), "OpenCL a;");
}

TEST(Discovery, RanksOnAHostDivideItsGpusOrShareThem) {
  EXPECT_EQ(chosen("abcd", "abcd", {}, {1, 2}), "CUDA c;CUDA d;");
  EXPECT_EQ(chosen("ab", "ab", {}, {2, 4}), "CUDA b;");
  EXPECT_EQ(chosen("abcd", "", {.cuda_devices = 1}, {1, 2}), "CUDA c;");
}

}  // namespace
}  // namespace sidus::test
