#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include <sidus/models.hpp>

#include "support/helpers.hpp"
#include "support/machines.hpp"
#include "trace/support.hpp"

namespace sidus::test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;
using salts = std::vector<word>;

/// What a batch body does besides its work. Tasks that differ in it differ in their captures.
enum class manner : word { plain, other, throws, slow, scribbles };

/// Tasks that add their salt to every element of a vector, and a log of the batches that they ran in. A
/// kernel that has not been timed yet has batches of more than five, so scenes of that many depend on no
/// clock.
class scene {
 public:
  explicit scene(runtime& rt) : rt_(rt), zeros_(zeroed(64)) {
    if (rt.workers(processor::cuda) == 0) kind_ = processor::opencl;
    // The first kernel brings this to the device.
    const std::vector<handle<word>> first = vectors(1);
    blend(rt, static_cast<bodies>(kind_), write(first[0]), read(zeros_), read(zeros_), 0).wait();
  }

  /// They have no values.
  std::vector<handle<word>> vectors(std::size_t count, std::size_t length = 8) {
    std::vector<handle<word>> made(count);
    for (handle<word>& each : made) each = rt_.vector<word>("v", length);
    return made;
  }
  handle<word> zeroed(std::size_t length) {
    handle<word> made = rt_.vector<word>("zeros", length);
    std::ranges::fill(rt_.acquire(write(made)), 0);
    return made;
  }

  /// The device sees none of the tasks that `submit` submits until it has them all.
  template <class Submit>
  void at_once(Submit submit) {
    const auto state = std::make_shared<std::pair<gate, gate>>();
    const auto hold = [state](auto& /*queue*/) {
      state->first.open();
      state->second.pass();
    };
    kind_ == processor::cuda ? rt_.submit("hold", on_cuda(hold)) : rt_.submit("hold", on_opencl(hold));
    state->first.pass();
    submit();
    state->second.open();
  }

  template <class Out>
  task add(const Out& out, word salt, int level = 0, manner how = manner::plain, const char* name = "add") {
    return add_from(zeros_, out, salt, level, how, name);
  }

  template <class Out>
  task add_from(const handle<word>& input, const Out& out, word salt, int level = 0,
                manner how = manner::plain, const char* name = "add") {
    constexpr word keep = Out::how == detail::mode::write ? 0 : 2;
    const auto cuda = on_cuda_batch([this, how](cuda_queue& queue, auto to, auto from, auto added) {
      const auto job_of = [&](std::size_t i) {
        const bool scribbles = how == manner::scribbles && added[i] == 2;
        return blend_job{scribbles ? const_cast<word*>(from[i].data()) : to[i].data(),
                         from[i].data(),
                         from[i].data(),
                         to[i].size(),
                         keep,
                         added[i]};
      };
      blend_batch_on_cuda(queue, to.on_device(job_of), to[0].size());
      if (how == manner::slow) dynamic_cast<simulated_queue&>(queue).charge(10s * to.size());
      this->note(added, how);
    });
    const auto opencl = on_opencl_batch([this, how](opencl_queue& queue, auto to, auto from, auto added) {
      static const auto program = opencl_program::from_string(R"(
          kernel void add(global uint* out, global const uint* in, uint keep, global const uint* salts, uint task) {
            const size_t i = get_global_id(0);
            out[i] = (keep == 0 ? 0 : out[i]) + in[i] * 38 + salts[task] + (uint)i;
          })");
      const opencl_view<const word> on_device = added.on_device();
      for (word i = 0; i != to.size(); ++i)
        queue.launch(program, "add", to[i].size(), to[i], from[i], word{keep}, on_device, i);
      this->note(added, how);
    });
    return rt_.submit(name, out, read(input), arguments(salt), priority(level), cuda, opencl);
  }

  /// Waits for all tasks, and returns the salts of each batch since the last call.
  std::vector<salts> batches() {
    rt_.wait();
    return std::exchange(log_, {});
  }
  word first_of(const handle<word>& data) {
    const auto values = rt_.acquire(read(data));
    return values[0];
  }

 private:
  void note(const auto& added, manner how) {
    const std::lock_guard held(lock_);
    salts& seen = log_.emplace_back();
    for (std::size_t i = 0; i != added.size(); ++i) seen.push_back(added[i]);
    if (how == manner::throws) throw std::runtime_error("the batch says so");
  }

  runtime& rt_;
  processor kind_ = processor::cuda;
  handle<word> zeros_;
  std::mutex lock_;
  std::vector<salts> log_;
};

std::vector<machine> machines_with_one_device() {
  std::vector<machine> found = all_machines();
  std::erase_if(found, [](const machine& each) {
    return each.name != "simulated_staged" && each.name != "opencl" && each.name != "cuda";
  });
  return found;
}

class EveryDevice : public on_machine {};
INSTANTIATE_TEST_SUITE_P(, EveryDevice, testing::ValuesIn(machines_with_one_device()),
                         testing::PrintToStringParamName());

TEST_P(EveryDevice, RunsLikeTasksTogetherEachWithItsOwnViewsAndArguments) {
  scene play(*rt);
  const auto v = play.vectors(4);
  play.at_once([&] {
    for (word i = 0; i != 4; ++i) play.add(write(v[i]), 10 + i);
  });
  EXPECT_THAT(play.batches(), ElementsAre(salts{10, 11, 12, 13}));
  for (word i = 0; i != 4; ++i) EXPECT_EQ(play.first_of(v[i]), 10 + i);
}

TEST_P(EveryDevice, FailsEveryTaskOfABatchThatThrowsAndNoOther) {
  scene play(*rt);
  const auto v = play.vectors(4);
  std::vector<task> thrown;
  play.at_once([&] {
    for (word i = 0; i != 2; ++i) thrown.push_back(play.add(write(v[i]), i, 0, manner::throws));
    play.add(write(v[2]), 2);
    thrown.push_back(play.add_from(v[1], write(v[3]), 3));
  });
  for (const task& each : thrown) EXPECT_THAT([&] { each.wait(); }, throws<task_error>("the batch says so"));
  EXPECT_THROW(play.first_of(v[1]), task_error);
  EXPECT_EQ(play.first_of(v[2]), 2U);
}

TEST_P(EveryDevice, GivesTheRightResultsWhileItEvicts) {
  const std::vector<std::size_t> budget{std::size_t{24} * 256};
  restart({.cuda_memory = budget, .opencl_memory = budget});
  scene play(*rt);
  const auto v = play.vectors(100, 64);
  play.at_once([&] {
    for (const handle<word>& each : v) play.add(write(each), 1);
    for (word round = 0; round != 4; ++round) {
      for (word i = 0; i != v.size(); ++i) play.add(read_write(v[i]), i);
    }
  });
  EXPECT_THAT(play.batches(), testing::Contains(testing::SizeIs(testing::Gt(1U))));
  for (word i = 0; i != v.size(); ++i) EXPECT_EQ(play.first_of(v[i]), 1 + 4 * i);
  EXPECT_GT(rt->memories()[1].evictions, 0U);
  EXPECT_LE(rt->memories()[1].peak, budget[0]);
}

class Batches : public testing::Test {
 protected:
  void start(settings wanted = {}) {
    wanted.cpu_workers = 1;
    rt = simulate(world, wanted);
    play = std::make_unique<scene>(*rt);
    v = play->vectors(5);
  }
  void TearDown() override {
    world.kernels_frozen = false;
    stop();
    EXPECT_EQ(world.live_allocations, 0);
  }
  void stop() {
    v.clear();
    play.reset();
    rt.reset();
  }

  simulation world;
  std::unique_ptr<runtime> rt;
  std::unique_ptr<scene> play;
  std::vector<handle<word>> v;
};

TEST_F(Batches, KeepApartTasksThatDifferInNameShapeOrCaptures) {
  start();
  const auto longer = play->vectors(1, 9);
  play->at_once([&] {
    play->add(write(v[0]), 0);
    play->add(write(v[1]), 1, 0, manner::plain, "another");
    play->add(write(longer[0]), 2);
    play->add(write(v[3]), 3, 0, manner::other);
    play->add(write(v[4]), 4);
  });
  EXPECT_THAT(play->batches(), ElementsAre(salts{0, 4}, salts{1}, salts{2}, salts{3}));
}

TEST_F(Batches, LeaveALoneTaskToTheBodyForOne) {
  start();
  std::vector<std::size_t> sizes;
  const kernel both{"both", on_cuda([&](cuda_queue& /*queue*/, auto /*out*/) { sizes.push_back(0); }),
                    on_cuda_batch([&](cuda_queue& /*queue*/, auto out) { sizes.push_back(out.size()); })};
  play->at_once([&] {
    for (std::size_t i = 0; i != 3; ++i) rt->submit(both, write(v[i]));
  });
  rt->wait();
  rt->submit(both, write(v[0])).wait();
  EXPECT_THAT(sizes, ElementsAre(3, 0));
}

TEST_F(Batches, GiveEachTaskItsListsItsScratchAndItsOwnFunction) {
  start();
  const auto body = on_cuda_batch([](cuda_queue& queue, auto lists, auto last, auto room, auto functions) {
    std::vector<word*> firsts;
    for (std::size_t i = 0; i != lists.size(); ++i) firsts.push_back(lists[i][0].data());
    dynamic_cast<simulated_queue&>(queue).enqueue(
        [firsts, to = last.pointers(), spare = room.pointers(), calls = functions.on_device()] {
          for (std::size_t i = 0; i != calls.size(); ++i) *spare[i] = calls[i]();
          for (std::size_t i = 0; i != calls.size(); ++i)
            *to[i] = (*firsts[i] = *spare[i]) + static_cast<word>(calls.size());
        });
  });
  play->at_once([&] {
    for (word i = 0; i != 4; i += 2)
      rt->submit("own", write(std::span(&v[i], 1)), write(v[i + 1]), scratch<word>(1),
                 arguments([i] { return 10 * i; }), body);
  });
  EXPECT_THAT((salts{play->first_of(v[0]), play->first_of(v[1]), play->first_of(v[2]), play->first_of(v[3])}),
              ElementsAre(0, 2, 20, 22));
}

TEST_F(Batches, KeepApartTasksWhoseListsDifferInLength) {
  start();
  std::vector<std::size_t> sizes;
  const auto body = on_cuda_batch(
      [&sizes](cuda_queue& /*queue*/, auto firsts, auto /*seconds*/) { sizes.push_back(firsts.size()); });
  play->at_once([&] {
    for (const std::size_t length : {0U, 1U})
      rt->submit("lists", write(std::span(&v[length], length)), write(std::span(&v[2 * length], 1 - length)),
                 body);
  });
  rt->wait();
  EXPECT_THAT(sizes, ElementsAre(1, 1));
}

TEST_F(Batches, FollowEachOtherWhileTheDeviceIsStillAtWork) {
  start();
  world.kernels_frozen = true;
  const int before = world.kernels_enqueued;
  play->at_once([&] {
    for (word i = 0; i != 2; ++i) play->add(write(v[i]), i);
    for (word i = 2; i != 6; ++i) play->add(read_write(v[i % 2]), i);
  });
  spin_until([&] { return world.kernels_enqueued == before + 3; });
  world.kernels_frozen = false;
  EXPECT_THAT(play->batches(), ElementsAre(salts{0, 1}, salts{2, 3}, salts{4, 5}));
  EXPECT_EQ(play->first_of(v[1]), 1U + 3 + 5);
}

TEST_F(Batches, NeverHoldTwoTasksThatCommuteOrReduceOnOneHandle) {
  start();
  const handle<word> commuted = play->zeroed(8);
  const handle<word> reduced = play->zeroed(8);
  const reduction<word> sum{0, std::plus{}};
  play->add(read_write(commuted), 0).wait();
  play->at_once([&] {
    for (word i = 1; i != 4; ++i) play->add(commute(commuted), i);
    for (word i = 1; i != 4; ++i) play->add(reduce(reduced, sum), i);
  });
  EXPECT_THAT(play->batches(), Each(testing::SizeIs(1)));
  EXPECT_EQ(play->first_of(commuted), 6U);
  EXPECT_EQ(play->first_of(reduced), 6U);
}

TEST_F(Batches, StartWithTheMostUrgentTask) {
  start();
  play->at_once([&] {
    play->add(write(v[0]), 0, 0);
    play->add(write(v[1]), 1, 5, manner::other);
    play->add(write(v[2]), 2, 3);
    play->add(write(v[3]), 3, 1);
  });
  EXPECT_THAT(play->batches(), ElementsAre(salts{1}, salts{2, 3, 0}));
}

TEST_F(Batches, DoNotMakeAnUrgentTaskWaitForTheInputsOfOthers) {
  start({.prefetch = false});
  const handle<word> on_host = play->zeroed(8);
  play->at_once([&] {
    play->add(write(v[0]), 0, 1);
    play->add_from(on_host, write(v[1]), 1);
    play->add(write(v[2]), 2);
  });
  EXPECT_THAT(play->batches(), ElementsAre(salts{0, 2}, salts{1}));
}

TEST_F(Batches, DoNotMakeAnUrgentTaskWaitForThePredecessorsOfOthers) {
  start();
  world.kernels_frozen = true;
  const int before = world.kernels_enqueued;
  play->at_once([&] {
    play->add(write(v[0]), 0, 2, manner::other);
    play->add(write(v[1]), 1, 1);
    play->add(read_write(v[0]), 2);
    play->add_from(v[0], write(v[2]), 3);
    play->add(write(v[3]), 4);
  });
  spin_until([&] { return world.kernels_enqueued >= before + 2; });
  world.kernels_frozen = false;
  EXPECT_THAT(play->batches().at(1), ElementsAre(1, 4));
}

TEST_F(Batches, CollectTasksThatComeOneByOneToABusyDeviceUnlessOneIsUrgent) {
  start({.device_streams = 1});
  world.kernels_frozen = true;
  const auto more = play->vectors(1);
  const auto launch = [&](const handle<word>& out, word salt, int level, const char* name) {
    const int before = world.kernels_enqueued;
    play->add(write(out), salt, level, manner::plain, name);
    spin_until([&] { return world.kernels_enqueued != before; });
  };
  launch(v[0], 0, 0, "add");
  launch(v[1], 1, 0, "second");
  play->add(write(v[2]), 2);
  launch(v[3], 3, 0, "third");
  play->add(write(v[4]), 4);
  launch(more[0], 5, 1, "add");
  world.kernels_frozen = false;
  EXPECT_THAT(play->batches(), ElementsAre(salts{0}, salts{1}, salts{3}, salts{5, 2, 4}));
}

TEST_F(Batches, MayBeCalledOnTheThreadsOfTheirStreams) {
  start({.stream_threads = true});
  const auto many = play->vectors(40);
  rt->pause();
  for (const handle<word>& each : many) play->add(write(each), 1);
  for (word i = 0; i != many.size(); ++i) play->add(read_write(many[i]), i);
  rt->resume();
  EXPECT_THAT(play->batches(), testing::Contains(testing::SizeIs(testing::Gt(1U))));
  for (word i = 0; i != many.size(); ++i) EXPECT_EQ(play->first_of(many[i]), 1 + i);
}

TEST_F(Batches, LeaveOutATaskThatIsCancelled) {
  start();
  task cancelled;
  play->at_once([&] {
    play->add(write(v[0]), 0);
    (cancelled = play->add(write(v[1]), 1)).cancel();
    play->add(write(v[2]), 2);
  });
  EXPECT_THAT([&] { cancelled.wait(); }, throws<task_error>("cancelled"));
  try {
    rt->wait();
  } catch (const task_error& again) {
    EXPECT_THAT(again.what(), testing::HasSubstr("cancelled"));
  }
  EXPECT_THAT(play->batches(), ElementsAre(salts{0, 2}));
}

TEST_F(Batches, FailWithTheirDevice) {
  start();
  world.kernels_frozen = true;
  const int before = world.kernels_enqueued;
  std::vector<task> tasks;
  play->at_once([&] {
    for (word i = 0; i != 3; ++i) tasks.push_back(play->add(write(v[i]), i));
  });
  spin_until([&] { return world.kernels_enqueued != before; });
  world.broken = true;
  for (const task& each : tasks) EXPECT_THAT([&] { each.wait(); }, throws<task_error>("has failed"));
}

TEST_F(Batches, NeedNoRoomOnAFullDeviceForTheirArrays) {
  std::atomic<bool> is_full{false};
  world.fails = [&](hazard kind) { return is_full && kind == hazard::device_allocation; };
  start();
  is_full = true;
  play->add(write(v[0]), 7);
  EXPECT_EQ(play->first_of(v[0]), 7U);
  stop();
}

TEST_F(Batches, GrowForShortTasks) {
  start();
  const auto many = play->vectors(64);
  spin_until([&] {
    play->at_once([&] {
      for (const handle<word>& each : many) play->add(write(each), 1);
    });
    return std::ranges::max(play->batches(), {}, &salts::size).size() > 32;
  });
  EXPECT_EQ(play->first_of(many.back()), 1U);
}

TEST_F(Batches, ShrinkForLongTasksAndTeachTheModelTheTimeOfOne) {
  start();
  std::vector<salts> last;
  for (int round = 0; round != 4; ++round) {
    play->at_once([&] {
      for (word i = 0; i != 4; ++i) play->add(write(v[i]), i, 0, manner::slow);
    });
    last = play->batches();
    if (round == 0) {
      EXPECT_EQ(last.size(), 1U);
    }
  }
  EXPECT_EQ(last.size(), 4U);
  EXPECT_THAT(models(*rt).expected_time("add", processor::cuda, (8 + 64) * sizeof(word)),
              testing::Optional(testing::AllOf(testing::Ge(10s), testing::Lt(11s))));
}

TEST_F(Batches, FormUnderEveryPolicy) {
  for (const char* policy : {"eager", "priority", "work_stealing", "earliest_finish"}) {
    start({.policy = policy});
    play->at_once([&] {
      for (word i = 0; i != 2; ++i) play->add(write(v[i]), i);
    });
    EXPECT_THAT(play->batches(), ElementsAre(salts{0, 1})) << policy;
    stop();
  }
}

TEST_F(Batches, AreCheckedTaskByTask) {
  start({.prefetch = false, .check = true});
  const std::array inputs{play->zeroed(8), play->zeroed(8)};
  std::vector<task> tasks;
  play->at_once([&] {
    for (word i = 0; i != 2; ++i)
      tasks.push_back(play->add_from(inputs[i], write(v[i]), i + 1, 0, manner::scribbles));
  });
  EXPECT_NO_THROW(tasks[0].wait());
  EXPECT_THAT([&] { tasks[1].wait(); }, throws<task_error>("zeros"));
}

TEST_F(Batches, AreTracedAsTheirTasksOneAfterAnother) {
  const scratch_directory directory;
  start({.trace = directory.path});
  play->at_once([&] {
    for (word i = 0; i != 3; ++i) play->add(write(v[i]), i);
  });
  EXPECT_EQ(play->batches().size(), 1U);
  stop();
  std::map<double, double> spans;
  for (const nlohmann::json& event : opened_run(directory.path).events("X")) {
    if (event["name"] == "add") spans[event["ts"]] = event["dur"];
  }
  ASSERT_EQ(spans.size(), 3U);
  const auto [first_start, first_length] = *spans.begin();
  EXPECT_NEAR(spans.rbegin()->first, first_start + 2 * first_length, 0.01);
}

}  // namespace
}  // namespace sidus::test
