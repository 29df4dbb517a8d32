// What a device evicts, and in what order. There is no runtime and no thread: the tests stand in for the
// streams.

#include "device/residency.hpp"

#include <gmock/gmock.h>

#include <deque>
#include <string>

#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

using detail::residency;
using outcome = residency::outcome;

/// Handles are named by letters. Each has one tile, and the device has room for four.
class Residency : public testing::Test, public detail::replica_traffic {
 protected:
  static constexpr std::size_t tile_bytes = 1024;
  static constexpr detail::memory_id memory{1};

  Residency() {
    replicas.work_with(*this);
    for (const char name : names) {
      detail::data& made = handles.emplace_back(nullptr, label(std::string(1, name)),
                                                detail::layout(1, {&tile_bytes, 1}, {}), nullptr);
      made.borrowed = true;
      made.host.address = host_tile.data();
      values.adopt(made);
      made.replicas.resize(1);
    }
  }
  ~Residency() override {
    for (detail::data& each : handles) replicas.drop(each);
  }

  [[nodiscard]] bool is_idle(const detail::replica& copy) const override {
    return busy.find(copy.of->name) == std::string::npos;
  }
  void write_back(detail::replica& copy) override { written_back += copy.of->name; }

  detail::data& handle_of(char name) { return handles.at(names.find(name)); }

  /// Reserves for a task that reads these handles. If it may run, the device then holds them.
  outcome use(std::string_view used) {
    struct {
      detail::node header;
      std::array<std::uintptr_t, 8> room_for_accesses{};
    } task;
    task.header.access_count = static_cast<std::uint32_t>(used.size()) & 7U;
    for (detail::node_access* next = task.header.accesses().data(); const char name : used)
      ::new (next++) detail::node_access(&handle_of(name), detail::mode::read);
    const outcome found = replicas.reserve(task.header);
    if (found != outcome::granted) return found;
    for (const char name : used) detail::coherence::add_holder(handle_of(name), memory);
    return found;
  }

  /// Uses each handle in a task of its own, and returns those that went, in the order of their going.
  std::string evicted_by(std::string_view used) {
    std::string gone;
    for (const char& name : used) {
      const std::string before = resident();
      EXPECT_EQ(use({&name, 1}), outcome::granted) << name;
      for (const char each : before) {
        if (replicas.replica_of(handle_of(each)) == nullptr) gone += each;
      }
    }
    return gone;
  }

  /// Tells of submitted tasks, one for each of these handles.
  void announce(std::string_view wanted, int priority = 0) {
    for (const char name : wanted)
      handle_of(name).future.add(detail::ref_to(unstarted), {priority, sequence++}, false, 0);
  }

  std::string resident() {
    std::string found;
    for (const char name : names) {
      if (replicas.replica_of(handle_of(name)) != nullptr) found += name;
    }
    return found;
  }

  static constexpr std::string_view names = "abcdefgh";
  simulation world;
  std::unique_ptr<detail::accelerator> device = simulate_device(world);
  detail::host_memory host{*device, {0, 0}};
  detail::failure_log failures;
  detail::coherence values{host, nullptr, failures};
  residency replicas{*device, memory, {4 * tile_bytes, 4 * tile_bytes}, values, nullptr};
  std::array<std::byte, tile_bytes> host_tile{};
  std::deque<detail::data> handles;
  detail::node unstarted;
  std::uint64_t sequence = 0;
  /// The handles that a stream is using, and those whose write-backs have been asked for.
  std::string busy;
  std::string written_back;
};

TEST_F(Residency, NothingGoesWhileThereIsRoom) {
  EXPECT_EQ(evicted_by("abcdabcd"), "");
  EXPECT_EQ(replicas.usage().evictions, 0U);
}

TEST_F(Residency, WithNoKnownFutureTheLeastRecentlyUsedGoesFirst) {
  EXPECT_EQ(evicted_by("abcdbaefgh"), "cdba");
}

TEST_F(Residency, WhatIsNeededLastGoesFirst) {
  announce("efghcadb");
  EXPECT_EQ(evicted_by("abcd"), "");
  EXPECT_EQ(evicted_by("efgh"), "bdac");
}

TEST_F(Residency, WhatNoTaskWantsGoesBeforeWhatOneDoes) {
  announce("abde");
  EXPECT_EQ(evicted_by("abcde"), "c");
}

TEST_F(Residency, AnUrgentTaskCountsAsSoonerThanAnEarlierOne) {
  announce("dcb");
  announce("a", 5);
  EXPECT_EQ(evicted_by("abcde"), "b");
}

TEST_F(Residency, WhatTheProgramHasDoneWithGoesBeforeOlderValues) {
  handle_of('c').future.close();
  EXPECT_EQ(evicted_by("abcdef"), "ca");
}

TEST_F(Residency, ATaskNeverEvictsItsOwnData) {
  EXPECT_EQ(evicted_by("abcd"), "");
  EXPECT_EQ(use("eab"), outcome::granted);
  EXPECT_EQ(resident(), "abde");
}

TEST_F(Residency, ATaskWaitsForTheStreamThatUsesTheVictim) {
  EXPECT_EQ(evicted_by("abcd"), "");
  busy = "abcd";
  EXPECT_EQ(use("e"), outcome::later);
  EXPECT_EQ(resident(), "abcd");
  busy = "";
  EXPECT_EQ(evicted_by("e"), "a");
}

TEST_F(Residency, TheOnlyCopyIsWrittenBackBeforeItsRoomIsWantedAndFreedOnlyThen) {
  EXPECT_EQ(evicted_by("abc"), "");
  values.claim_device(handle_of('a'), memory);
  EXPECT_EQ(evicted_by("d"), "");
  EXPECT_EQ(written_back, "a");
  EXPECT_EQ(use("e"), outcome::later);
  EXPECT_TRUE(values.complete_write_back(handle_of('a'), {}, false).empty());
  EXPECT_EQ(evicted_by("e"), "a");
  EXPECT_EQ(written_back, "a");
}

TEST_F(Residency, ATaskThatCanNeverFitIsRefused) { EXPECT_EQ(use("abcde"), outcome::refused); }

TEST_F(Residency, APrefetchTakesOnlyRoomThatIsWantedLater) {
  announce("abcd");
  EXPECT_EQ(evicted_by("dcba"), "");
  EXPECT_EQ(replicas.reserve_spare(handle_of('e'), std::nullopt), nullptr);
  EXPECT_EQ(replicas.reserve_spare(handle_of('e'), detail::turn{0, sequence}), nullptr);
  EXPECT_NE(replicas.reserve_spare(handle_of('e'), detail::turn{0, 1}), nullptr);
  EXPECT_EQ(resident(), "abce");
}

}  // namespace
}  // namespace sidus::test
