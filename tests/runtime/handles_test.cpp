#include <sys/mman.h>

#include <limits>
#include <memory>
#include <vector>

#include "support/helpers.hpp"

namespace sidus::test {
namespace {

TEST(Handles, CpuBodiesWorkInTheCallersMemoryWithItsStrides) {
  runtime rt(cpus(2));
  std::vector<int> memory(200);
  const auto a = rt.matrix("A", memory.data(), 3, 4, 5);
  const auto t = rt.array("T", view<int, 3>(memory.data() + 100, {2, 3, 4}, {1, 4, 20}));
  EXPECT_EQ(a.name(), "A");
  EXPECT_EQ(t.extent(2), 4U);
  rt.submit("look", read_write(a), read_write(t), [&](view<int, 2> matrix, view<int, 3> array) {
    EXPECT_EQ(&matrix(2, 3), &memory[17]);
    EXPECT_EQ(matrix.rows() * 100 + matrix.columns() * 10 + matrix.ld(), 345U);
    EXPECT_EQ(&array(1, 2, 3), &memory[169]);
    EXPECT_EQ(array.size(), 24U);
  });
  rt.wait();
}

TEST(Handles, ConstMemoryCanBeRead) {
  runtime rt(cpus(1));
  const std::vector<int> numbers{4, 5};
  const auto x = rt.vector("x", numbers);
  EXPECT_EQ(rt.acquire(read(x))[1], 5);
}

TEST(Handles, MemoryIsAllocatedOnlyAtFirstUse) {
  runtime rt(cpus(1));
  const auto vast = rt.matrix<double>("vast", std::size_t{1} << 28, std::size_t{1} << 28);
  const auto small = rt.array<int, 3>("small", {2, 3, 4});
  rt.submit("fill", write(small), [](view<int, 3> array) { array(1, 2, 3) = 9; });
  EXPECT_EQ(rt.acquire(read(small)).data()[23], 9);
  EXPECT_THAT([&] { rt.submit("fill", write(vast), [](auto /*matrix*/) {}).wait(); },
              throws<task_error>("no room", "\"vast\""));
}

TEST(Handles, ExtentsHaveSixtyFourBits) {
  constexpr std::size_t size = (std::size_t{1} << 32) + 5;
  void* memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  {
    runtime rt(cpus(1));
    const auto x = rt.vector("x", static_cast<char*>(memory), size);
    rt.submit("last", read_write(x), [](view<char> bytes) { bytes[bytes.size() - 1] = 'z'; });
  }
  EXPECT_EQ(static_cast<char*>(memory)[size - 1], 'z');
  munmap(memory, size);
}

TEST(Handles, BadShapesAreRefusedByName) {
  runtime rt(cpus(1));
  int memory[64];
  constexpr std::size_t most = std::numeric_limits<std::size_t>::max();
  EXPECT_THAT([&] { return rt.matrix("A", memory, 5, 2, 4); },
              throws("handles_test.cpp:", "\"A\"", "leading dimension, 4"));
  EXPECT_THAT([&] { return rt.vector("x", static_cast<int*>(nullptr), 3); }, throws("\"x\"", "null"));
  EXPECT_THAT([&] { return rt.vector<int>("x", most); }, throws("too large"));
  EXPECT_THAT([&] { return rt.matrix<char>("A", most / 8, most / 8); }, throws("too large"));
  EXPECT_THAT([&] { return rt.array("T", view<int, 1>(memory, {4}, {2})); }, throws("first stride"));
  EXPECT_THAT(
      [&] {
        return rt.array("T", view<int, 3>(memory, {2, 2, 2}, {1, 4, 6}));
      },
      throws("stride 2 is 6"));
}

TEST(Handles, MisuseThrowsAtTheSubmissionAndChangesNothing) {
  runtime rt(cpus(1));
  runtime other(cpus(1));
  const auto unwritten = rt.value<int>("unwritten");
  const auto output = rt.value<int>("output");
  const auto foreign = other.value<int>("foreign");
  const handle<int, 0> empty;
  const auto copy = [](int& to, const int& from) { to = from; };
  EXPECT_THAT([&] { rt.submit("copy", write(output), read(unwritten), copy); },
              throws("handles_test.cpp:", "task \"copy\" reads \"unwritten\", which has no value yet"));
  EXPECT_THAT([&] { return rt.acquire(read(output)); }, throws("\"output\", which has no value yet"));
  EXPECT_THAT([&] { rt.submit("copy", write(output), read(foreign), copy); },
              throws("\"foreign\"", "another runtime"));
  EXPECT_THAT([&] { rt.submit("copy", write(output), read(empty), copy); }, throws("empty"));
  *rt.acquire(write(unwritten)) = 3;
  rt.submit("copy", write(output), read(unwritten), copy);
  EXPECT_EQ(*rt.acquire(read(output)), 3);
}

TEST(Handles, OneWithItsOwnMemoryEndsWithoutWaiting) {
  runtime rt(cpus(1));
  gate dropped;
  int seen = 0;
  {
    const auto x = rt.value<int>("x");
    rt.submit("write", write(x), [&](int& value) {
      dropped.pass();
      value = 8;
    });
    rt.submit("read", read(x), [&](const int& value) { seen = value; });
  }
  dropped.open();
  rt.wait();
  EXPECT_EQ(seen, 8);
}

TEST(Handles, ABodyMayMakeAndDropThem) {
  runtime rt(cpus(2));
  std::atomic<int> sum{0};
  for (int i = 0; i != 500; ++i) {
    rt.submit("parent", [&] {
      const auto temporary = rt.value<int>("temporary");
      rt.submit("write", write(temporary), [](int& value) { value = 2; });
      rt.submit("read", read(temporary), [&](const int& value) { sum += value; });
    });
  }
  rt.wait();
  EXPECT_EQ(sum, 1000);
}

TEST(Handles, ATaskMayOwnTheHandleThatItUses) {
  runtime rt(cpus(2));
  int x = 1;
  auto handle = rt.value("x", x);
  const auto access = read_write(handle);
  rt.submit("owner", access, [owned = std::move(handle)](int& value) { value = 2; });
  rt.wait();
  EXPECT_EQ(x, 2);
}

TEST(HostAccess, MayBeHandedToATask) {
  int x = 1;
  {
    runtime rt(cpus(1));
    const auto one = rt.value<int>("one");
    *rt.acquire(write(one)) = 5;
    rt.submit("copy", [&x, held = rt.acquire(read(one))] { x = *held; });
  }
  EXPECT_EQ(x, 5);
}

TEST(HostAccess, HoldsBackConflictingTasksButNotReaders) {
  runtime rt(cpus(2));
  int x = 1;
  const auto handle = rt.value("x", x);
  auto held = rt.acquire(read(handle));
  rt.submit("read", read(handle), [](const int& /*value*/) {}).wait();
  const task writer = rt.submit("write", write(handle), [](int& value) { value = 2; });
  rt.submit("unrelated", [] {}).wait();
  EXPECT_FALSE(writer.done());
  EXPECT_EQ(*held, 1);
  std::jthread([moved = std::move(held)]() mutable { moved.release(); }).join();
  EXPECT_EQ(*rt.acquire(read(handle)), 2);
}

}  // namespace
}  // namespace sidus::test
