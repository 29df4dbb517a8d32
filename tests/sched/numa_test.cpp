// Four workers on an invented machine with two NUMA nodes. The system cannot tell where its pages are, so a
// value's node is that of its first user.

#include <map>

#include "data/data.hpp"
#include "machine/topology.hpp"
#include "scenes.hpp"
#include "sched/numa_homes.hpp"
#include "support/random_program.hpp"

namespace sidus::test {
namespace {

using testing::ElementsAre;

constexpr std::size_t large = detail::numa_homes::large_bytes / sizeof(word);

int node_of(const handle<word>& value) { return read(value).target->numa_node; }

class TwoNodes : public testing::Test {
 protected:
  void SetUp() override {
    const scoped_variable components("HWLOC_COMPONENTS", nullptr);
    const scoped_variable synthetic("HWLOC_SYNTHETIC", "numa:2 core:2 pu:1");
    const detail::machine_view machine = detail::look_at_machine();
    ASSERT_EQ(machine.numa_nodes, (std::map<unsigned, int>{{0, 0}, {1, 0}, {2, 1}, {3, 1}}));
    if (machine.quota.value_or(4) < 4) GTEST_SKIP() << "under a CPU quota, workers are not bound";
    settings wanted = under("default", 4);
    wanted.bind_workers = true;
    rt = std::make_unique<runtime>(wanted);
    for (int index = 0; index != 4; ++index) on_node[node_of(written_by(cpu(index)))].push_back(cpu(index));
    ASSERT_EQ(on_node[0].size(), 2U);
    ASSERT_EQ(on_node[1].size(), 2U);
  }

  handle<word> written_by(worker whom, std::size_t size = large) {
    handle<word> value = rt->vector<word>("value", size);
    rt->submit("touch", write(value), on_worker(whom), [](auto /*value*/) {}).wait();
    return value;
  }
  template <class... Parts>
  task note(int mark, Parts... parts) {
    return rt->submit("note", parts..., [this, mark](auto... /*unused*/) { order.add(mark); });
  }

  journal<int> order;
  std::unique_ptr<runtime> rt;
  std::map<int, std::vector<worker>> on_node;
};

TEST_F(TwoNodes, OnlyALargeValueGetsANodeAndItKeepsIt) {
  EXPECT_EQ(node_of(written_by(on_node[1][0], large - 1)), -1);
  const handle<word> value = written_by(on_node[1][0]);
  note(0, write(value), on_worker(on_node[0][0])).wait();
  EXPECT_EQ(node_of(value), 1);
}

TEST_F(TwoNodes, AWorkerTakesAnotherNodesTasksOnlyWhenItHasNothingElse) {
  const handle<word> near = written_by(on_node[0][0]);
  const handle<word> far = written_by(on_node[1][0]);
  const handle<word> far_and_larger = written_by(on_node[1][0], 3 * large);
  const occupation others[] = {{*rt, on_node[0][1]}, {*rt, on_node[1][0]}, {*rt, on_node[1][1]}};
  occupation busy(*rt, on_node[0][0]);
  note(3, read(far));
  const task last = note(4, read(near), read(far_and_larger));
  note(2, priority(-1));
  note(1, read(near));
  busy.release();
  last.wait();
  EXPECT_THAT(order.entries(), ElementsAre(1, 2, 3, 4));
}

TEST_F(TwoNodes, AWorkerDoesNotKeepASuccessorWhoseDataIsFar) {
  const handle<word> far = written_by(on_node[1][0]);
  const handle<word> token = rt->vector<word>("token", 1);
  const occupation others[] = {{*rt, on_node[0][1]}, {*rt, on_node[1][0]}, {*rt, on_node[1][1]}};
  occupation busy(*rt, on_node[0][0]);
  note(1, write(token), priority(1));
  const task last = note(3, read(token), read(far));
  note(2);
  busy.release();
  last.wait();
  EXPECT_THAT(order.entries(), ElementsAre(1, 2, 3));
}

TEST_F(TwoNodes, AThiefTriesItsOwnNodeFirst) {
  // Each worker is the thief in turn, since without nodes the order of the victims depends on the thief.
  for (int round = 0; round != 4; ++round) {
    const int home = round / 2;
    const worker thief = on_node[home][static_cast<std::size_t>(round % 2)];
    occupation busy(*rt, thief);
    std::atomic<int> queued{0};
    journal<bool> was_near;
    for (const int node : {0, 1}) {
      for (const worker victim : on_node[node]) {
        if (victim == thief) continue;
        rt->submit("victim", on_worker(victim), [&, node] {
          ++queued;
          spin_until([&] { return queued >= 3; });
          rt->submit("loot", [&, node] { was_near.add(node == home); });
          ++queued;
          spin_until([&] { return was_near.entries().size() == 3; });
        });
      }
    }
    spin_until([&] { return queued == 6; });
    busy.release();
    rt->wait();
    EXPECT_THAT(was_near.entries(), ElementsAre(true, false, false)) << thief;
  }
}

TEST_F(TwoNodes, ARandomProgramOnLargeValuesGivesTheSequentialResult) {
  const auto seed = static_cast<unsigned>(testing::UnitTest::GetInstance()->random_seed());
  random_program program(seed, 12, large, {});
  std::vector<std::vector<word>> memory = program.values();
  std::vector<handle<word>> handles;
  for (std::vector<word>& value : memory) {
    handles.push_back(rt->vector("value", value));
    note(0, read(handles.back()), on_worker(cpu(static_cast<int>(handles.size() % 4)))).wait();
    EXPECT_NE(node_of(handles.back()), -1);
  }
  for (int step = 0; step != 300; ++step) program.submit_next(*rt, handles);
  handles.clear();
  EXPECT_TRUE(memory == program.values()) << "repeat with --gtest_random_seed=" << seed;
}

}  // namespace
}  // namespace sidus::test
