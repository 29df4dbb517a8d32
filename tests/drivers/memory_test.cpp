// Budgets, eviction, hints and copies between devices, on simulated devices whose every copy is counted.

#include <random>

#include <sidus/models.hpp>

#include "support/helpers.hpp"
#include "support/machines.hpp"
#include "support/phrase.hpp"
#include "support/random_program.hpp"

namespace sidus::test {
namespace {

constexpr std::size_t length = 1024;
constexpr std::size_t tile = length * sizeof(word);

class DeviceMemory : public testing::Test {
 protected:
  void start(settings wanted, std::size_t count = 8) {
    wanted.cpu_workers = 2;
    device.direct = true;
    rt = simulate(device, wanted);
    memory.assign(count, std::vector<word>(length, 1));
    for (std::vector<word>& each : memory) tiles.push_back(rt->vector("tile", each));
  }
  task look(const handle<word>& at) {
    return rt->submit("look", read(at), on_cuda([](cuda_queue& /*queue*/, auto /*elements*/) {}));
  }
  task update(const handle<word>& at, bodies where = bodies::cuda) {
    return blend(*rt, where, read_write(at), read(at), read(at), 0);
  }
  void TearDown() override {
    tiles.clear();
    rt.reset();
    EXPECT_EQ(device.live_allocations, 0);
  }

  simulation device;
  std::unique_ptr<runtime> rt;
  std::vector<std::vector<word>> memory;
  std::vector<handle<word>> tiles;
};

TEST_F(DeviceMemory, EvictsWhatTheSubmittedTasksNeedLast) {
  start({.cuda_memory = {{7 * tile}}});
  gate submitted;
  task previous = rt->submit("hold", [&] { submitted.pass(); });
  for (std::size_t step = 0; step != 80; ++step) {
    previous = rt->submit("look", read(tiles[step % 8]), after(previous),
                          on_cuda([](cuda_queue& /*queue*/, auto /*elements*/) {}));
  }
  submitted.open();
  rt->wait();
  // Evicting the least recently used would fetch all 80. The best possible misses once in seven steps.
  EXPECT_EQ(device.uploads, 8 + 10);
  EXPECT_EQ(device.downloads, 0);
}

TEST_F(DeviceMemory, ATaskThatCanNeverFitRunsElsewhereOrFailsAtOnceWithBothSizes) {
  device.devices = 2;
  start({.cuda_memory = {{tile, 2 * tile}}});
  device.frozen = true;
  EXPECT_THAT([&] { blend(*rt, bodies::cuda, write(tiles[0]), read(tiles[1]), read(tiles[2]), 0).wait(); },
              throws<task_error>("needs 12288 bytes", "has room for"));
  for (int i = 0; i != 20; ++i)
    blend(*rt, bodies::all, write(tiles[0]), read(tiles[1]), read(tiles[2]), 0).wait();
  device.frozen = false;
  for (int i = 0; i != 20; ++i)
    blend(*rt, bodies::cuda, write(tiles[3]), read(tiles[4]), read(tiles[4]), 0).wait();
  EXPECT_EQ(rt->memories()[1].peak, 0);
  EXPECT_EQ(device.kernels_enqueued, 20);
}

TEST_F(DeviceMemory, ThatIsBorrowedGetsTheResultOfTasksThatCommuteUpToTheHandlesEnd) {
  start({}, 0);
  std::vector<word> on_device(length, 1);
  task ended;
  const event go(*rt, "go");
  {
    auto x = rt->vector("x", on_device.data(), length, {processor::cuda, 0});
    for (int each = 0; each != 2; ++each)
      rt->submit("add", commute(x), after(go), [](view<word> all) { ++all[0]; });
    ended = rt->release(std::move(x));
  }
  go.set();
  ended.wait();
  EXPECT_EQ(on_device[0], 3);
}

TEST_F(DeviceMemory, TheDefaultBudgetIsAShareThatYieldsToALargerTask) {
  const scoped_variable rank("OMPI_COMM_WORLD_LOCAL_RANK", "1");
  const scoped_variable ranks("OMPI_COMM_WORLD_LOCAL_SIZE", "4");
  device.memories = {10 * tile};
  start({});
  EXPECT_EQ(rt->memories()[1].budget, 9 * tile / 4);
  for (const auto& each : tiles) update(each);
  rt->wait();
  EXPECT_EQ(rt->memories()[1].peak, 2 * tile);
  EXPECT_NO_THROW(blend(*rt, bodies::cuda, write(tiles[0]), read(tiles[1]), read(tiles[2]), 0).wait());
}

TEST_F(DeviceMemory, AFailedAllocationLeadsToEvictionAndAnotherTry) {
  device.capacity = 4 * tile;
  device.refuse_one_in = 5;
  start({}, 0);
  random_program program(3, 20, length, {bodies::cuda});
  memory = program.values();
  for (std::vector<word>& each : memory) tiles.push_back(rt->vector("tile", each));
  for (int step = 0; step != 600; ++step) program.submit_next(*rt, tiles);
  rt->wait();
  tiles.clear();
  EXPECT_TRUE(memory == program.values());
  EXPECT_GT(rt->memories()[1].evictions, 20);
}

TEST_F(DeviceMemory, ATaskThatNeedsEveryByteGetsThemHoweverTheMemoryIsSplit) {
  start({.cuda_memory = {{8 * tile}}});
  for (const auto& each : tiles) update(each);
  const auto large = rt->vector<word>("large", 7 * length);
  rt->submit("both", read_write(tiles[3]), write(large),
             on_cuda([](cuda_queue& /*queue*/, auto... /*views*/) {}))
      .wait();
  EXPECT_EQ(rt->acquire(read(tiles[3]))[1], 31 * 2 + 7 + 1);
  EXPECT_EQ(rt->memories()[1].peak, 8 * tile);
}

TEST_F(DeviceMemory, ABusyDeviceFetchesTheInputsOfItsQueueUnlessThatIsOff) {
  for (const bool prefetch : {false, true}) {
    tiles.clear();
    start({.device_streams = 1, .prefetch = prefetch, .policy = "priority"}, 20);
    device.uploads = device.kernels_enqueued = 0;
    device.kernels_frozen = true;
    for (const auto& each : tiles) update(each);
    spin_until([&] { return device.uploads >= (prefetch ? 20 : 2); });
    const int polls = device.polls;
    spin_until([&] { return device.polls > polls + 200; });
    EXPECT_LT(device.kernels_enqueued, 20);
    EXPECT_EQ(device.uploads, prefetch ? 20 : device.kernels_enqueued.load());
    device.kernels_frozen = false;
  }
}

TEST_F(DeviceMemory, APrefetchMovesTheValueOnceAndDisplacesNothingThatIsWanted) {
  start({.cuda_memory = {{2 * tile}}});
  rt->prefetch(std::span(tiles).first(4), processor::cuda);
  rt->prefetch(rt->vector<word>("empty", 1), processor::cuda);
  rt->prefetch(tiles[0], processor::opencl);
  rt->wait();
  EXPECT_EQ(device.uploads, 2);
  update(tiles[0]);
  look(tiles[1]);
  rt->prefetch(tiles[0], processor::cpu);
  rt->wait();
  EXPECT_EQ(device.uploads, 2);
  EXPECT_EQ(memory[0][0], 31 * 2 + 7);
  EXPECT_THAT([&] { rt->prefetch(tiles[0], processor::cuda, 1); }, throws("CUDA device 1: there are 1"));
}

TEST_F(DeviceMemory, AValueThatWontBeUsedComesHomeAndIsEvictedFirst) {
  start({.cuda_memory = {{3 * tile}}});
  look(tiles[0]).wait();
  update(tiles[1]);
  rt->wont_use(tiles[1]);
  rt->wait();
  EXPECT_EQ(memory[1][0], 31 * 2 + 7);
  for (const int index : {2, 3, 0, 2}) look(tiles[index]).wait();
  EXPECT_EQ(device.uploads, 4);
}

TEST_F(DeviceMemory, ADiscardedValueIsNeverCopiedAndItsBufferIsKept) {
  start({.cuda_memory = {{4 * tile}}});
  const auto touch = on_cuda([](cuda_queue& /*queue*/, auto /*elements*/) {});
  for (std::size_t round = 0; round != 100; ++round) {
    rt->submit("touch", write(tiles[round < 50 ? 0 : round % 8]), touch);
    rt->discard(tiles[round < 50 ? 0 : round % 8]);
    rt->wait();
    EXPECT_TRUE(round >= 50 || rt->memories()[1].evictions == 0);
  }
  EXPECT_THAT([&] { look(tiles[0]); }, throws("no value"));
  tiles.clear();
  EXPECT_EQ(device.uploads + device.downloads, 0);
  EXPECT_EQ(device.allocations, 1);
}

TEST_F(DeviceMemory, ACopyOfAValueThatIsOnADeviceStaysThere) {
  start({});
  update(tiles[0]).wait();
  for (int i = 0; i != 3; ++i) rt->copy(tiles[1], tiles[0]).wait();
  EXPECT_EQ(device.local_copies, 3);
  EXPECT_EQ(device.downloads, 0);
}

TEST_F(DeviceMemory, WithoutPeerCopiesConnectedDevicesGoThroughTheHost) {
  device.devices = 2;
  device.connected = true;
  start({.peer_copies = false});
  for (int hop = 0; hop != 4; ++hop) {
    rt->submit("hop", read_write(tiles[0]), on_worker({processor::cuda, hop % 2}),
               on_cuda([](cuda_queue& queue, view<word> value) {
                 static_cast<simulated_queue&>(queue).enqueue([value] { ++value[5]; });
               }));
  }
  EXPECT_EQ(rt->acquire(read(tiles[0]))[5], 5);
  EXPECT_EQ(device.peer_copies, 0);
}

TEST_F(DeviceMemory, ConnectedDevicesCopyFromEachOtherAndTheirLinksAreLearned) {
  device.devices = 2;
  device.connected = true;
  device.copy_bytes_per_ns = 0.01;
  start({});
  for (int hop = 0; hop != 10; ++hop) {
    rt->submit("hop", read_write(tiles[0]), on_worker({processor::cuda, hop % 2}),
               on_cuda([](cuda_queue& queue, view<word> value) {
                 static_cast<simulated_queue&>(queue).enqueue([value] { ++value[5]; });
               }));
  }
  rt->wait(no_write_back);
  EXPECT_EQ(device.peer_copies, 9);
  EXPECT_EQ(device.downloads, 0);
  EXPECT_EQ(rt->acquire(read(tiles[0]))[5], 11);
  const link_speed learned =
      models(*rt).link({processor::cuda, 0}, {processor::cuda, 1}).value_or(link_speed{});
  EXPECT_NEAR(1e-9 * static_cast<double>(learned.latency.count()) + tile / learned.bytes_per_second, 410e-6,
              20e-6);
}

TEST_F(DeviceMemory, ATaskThatOneDeviceTurnsAwayRunsOnAnother) {
  device.devices = 2;
  device.capacity = 0;
  device.capacity_of_last = 64 * tile;
  start({});
  for (int round = 0; round != 20; ++round) {
    for (const auto& each : tiles) update(each);
  }
  EXPECT_NO_THROW(rt->wait());
  EXPECT_EQ(device.kernels_enqueued, 160);
}

TEST_F(DeviceMemory, CleaningAheadTakesNothingFromAStrictHostBudget) {
  start({.host_memory = tile, .cuda_memory = {{8 * tile}}}, 0);
  for (int i = 0; i != 8; ++i) {
    rt->submit("touch", write(tiles.emplace_back(rt->vector<word>("tile", length))),
               on_cuda([](cuda_queue& /*queue*/, auto /*elements*/) {}))
        .wait();
  }
  const auto last = rt->vector<word>("last", length);
  EXPECT_NO_THROW(rt->submit("fill", write(last), [](auto /*elements*/) {}).wait());
  EXPECT_THAT([&] { return rt->partition(tiles[0], split::blocks(2)); },
              throws("cannot partition", "no room"));
}

TEST_F(DeviceMemory, AValueThatTheHostCannotUnpackStaysOnItsDevice) {
  start({});
  phrase words{"unreadablx"};
  const auto h = rt->value("words", words);
  const auto spell = [&](char letter) {
    rt->submit(
        "spell", read_write(h), on_cuda([letter](cuda_queue& queue, view<std::byte> bytes) {
          static_cast<simulated_queue&>(queue).enqueue([=] { bytes[9] = static_cast<std::byte>(letter); });
        }));
  };
  spell('e');
  rt->wont_use(h);
  rt->wait(no_write_back);
  EXPECT_THAT([&] { rt->wait(); }, throws<task_error>("cannot come to the host"));
  EXPECT_NO_THROW(rt->wait());
  EXPECT_THAT([&] { h.wait(); }, throws<task_error>("cannot come to the host"));
  EXPECT_THAT([&] { (void)rt->acquire(read(h)); },
              throws<task_error>("cannot come to the host", "will not unpack"));
  spell('y');
  EXPECT_EQ(rt->acquire(read(h))->text, "unreadably");
}

TEST_F(DeviceMemory, ABorrowedValueThatEndsOnItsDeviceFailsTheNextWait) {
  start({});
  phrase words{"unreadablx"};
  rt->submit("spell", read_write(rt->value("words", words)),
             on_cuda([](cuda_queue& queue, view<std::byte> bytes) {
               static_cast<simulated_queue&>(queue).enqueue([=] { bytes[9] = std::byte{'e'}; });
             }));
  EXPECT_THAT([&] { rt->wait(); }, throws<task_error>("words", "cannot come to the host"));
}

TEST_F(DeviceMemory, AnExplicitEdgeWaitsForTheKernelItself) {
  start({});
  device.frozen = true;
  const task first = update(tiles[0]);
  const task second =
      rt->submit("second", after(first), read(tiles[0]),
                 on_cuda([first](cuda_queue& /*queue*/, auto /*elements*/) { EXPECT_TRUE(first.done()); }));
  spin_until([&] { return device.polls > 200; });
  device.frozen = false;
  second.wait();
}

class LargeWorkingSets : public on_machine {};

TEST_P(LargeWorkingSets, OfMixedSizesCompleteOnADeviceWithFourMebibytes) {
  constexpr std::size_t budget = 4 << 20;
  restart({.cuda_memory = {{budget}}, .opencl_memory = {{budget}}});
  std::vector<random_program> programs;
  std::vector<std::vector<std::vector<word>>> memory;
  std::vector<std::vector<handle<word>>> handles;
  for (const std::size_t size : {100, 9'000, 70'001, 340'000}) {
    memory.push_back(programs.emplace_back(simulated.seed, 16, size, GetParam().devices).values());
    handles.emplace_back();
    for (std::vector<word>& each : memory.back()) handles.back().push_back(rt->vector("tile", each));
  }
  for (int step = 0; step != 200; ++step) {
    const std::size_t which = programs[0].below(programs.size());
    programs[which].submit_next(*rt, handles[which]);
  }
  rt->wait();
  handles.clear();
  for (std::size_t which = 0; which != programs.size(); ++which)
    EXPECT_TRUE(memory[which] == programs[which].values());
  const std::vector<memory_usage> memories = rt->memories();
  for (const memory_usage& each : std::span(memories).subspan(1)) EXPECT_LE(each.peak, budget);
}

SIDUS_ON_EVERY_MACHINE(LargeWorkingSets);

}  // namespace
}  // namespace sidus::test
