// Real runtimes, and what their traces and counters say.

#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <map>

#include "support/helpers.hpp"
#include "support/simulated_device.hpp"
#include "trace/support.hpp"

namespace sidus::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

class Recording : public testing::Test {
 protected:
  Recording() { wanted.trace = directory.path; }

  void run_chain(int length) const {
    runtime rt(wanted);
    int count = 0;
    const auto counter = rt.value("counter", count);
    for (int i = 0; i != length; ++i) rt.submit("step", read_write(counter), [](int& value) { ++value; });
    if (*rt.acquire(read(counter)) != length) std::abort();
  }

  scratch_directory directory;
  settings wanted = cpus(2);
};

TEST_F(Recording, ShowsABodyThatWaitsAsStretchesAroundItsChildren) {
  wanted.cpu_workers = 1;
  {
    runtime rt(wanted);
    const task first = rt.submit("first", [] {});
    rt.submit("parent", after(first), [&] {
      rt.spawn("child", priority(1), [&] { rt.spawn("grandchild", priority(1), [] {}).wait(); }).wait();
      rt.spawn("call", [] {}).wait();
    });
  }
  const opened_run trace(directory.path);
  EXPECT_EQ(trace.found.tasks, 4);
  const auto names_of = [&](const std::vector<traces::item>& nodes) {
    std::vector<std::string> names;
    names.reserve(nodes.size());
    for (const traces::item each : nodes) names.push_back(trace.run.name_of(trace.run.nodes[each]));
    return names;
  };
  const auto worker = std::ranges::find_if(trace.run.tracks, &traces::timeline_track::holds_tasks);
  EXPECT_THAT(names_of(worker->items),
              ElementsAre("first", "parent", "child", "grandchild", "child", "parent"));
  EXPECT_THAT(trace.edges(),
              testing::IsSupersetOf({"first -> parent", "grandchild -> child", "child -> parent"}));
}

TEST_F(Recording, ShowsACallThatAnotherWorkerRuns) {
  {
    runtime rt(wanted);
    rt.submit("parent", [&] {
      gate stolen;
      const auto call = rt.spawn("call", [&] { stolen.open(); });
      stolen.pass();
    });
  }
  EXPECT_THAT(opened_run(directory.path).graph(), HasSubstr("call"));
}

TEST_F(Recording, KeepsEdgesToTasksThatEndedLongAgo) {
  {
    runtime rt(wanted);
    const auto x = rt.value<int>("x");
    rt.submit("top", write(x), [](int& value) { value = 1; }).wait();
    rt.submit("left", read(x), [](int /*value*/) {}).wait();
    rt.submit("right", read(x), [](int /*value*/) {}).wait();
    const task bottom = rt.submit("bottom", write(x), [](int& value) { value = 2; });
    rt.submit("last", after(bottom), [] {});
  }
  const opened_run trace(directory.path);
  EXPECT_EQ(trace.found.tasks, 5);
  std::multiset<std::string> edges = trace.edges();
  edges.erase("top -> bottom");  // It follows from the others.
  EXPECT_THAT(edges, UnorderedElementsAre("top -> left", "top -> right", "left -> bottom", "right -> bottom",
                                          "bottom -> last"));
  EXPECT_THAT(trace.run.source_of(trace.run.sites[trace.found.kernels.front().origin]),
              testing::StartsWith("recording_test.cpp:"));
  EXPECT_THAT(trace.caveats(), testing::IsEmpty());
}

TEST_F(Recording, ShowsEventsPausesAndTheOtherMembersOfATeam) {
  {
    runtime rt(wanted);
    const event loaded(rt, "loaded");
    rt.submit("panel", after(loaded), cores(2), [] {});
    loaded.set();
    rt.wait();
    rt.pause();
    rt.submit("held", [] {});
    rt.resume();
  }
  const auto [run, found] = opened_run(directory.path);
  EXPECT_EQ(found.tasks, 2);
  std::vector<std::string> edges;
  edges.reserve(run.edges.size());
  for (const traces::traced_edge& edge : run.edges)
    edges.push_back(run.name_of(run.nodes[edge.earlier]) + " -> " + run.name_of(run.nodes[edge.later]));
  EXPECT_THAT(edges, UnorderedElementsAre("event: loaded -> panel", "pause -> held"));
  std::map<std::string, traces::item> tracks;
  for (const traces::traced_node& node : run.nodes) tracks[run.name_of(node)] = node.track;
  EXPECT_NE(tracks.at("panel (team)"), traces::no_item);
  EXPECT_NE(tracks.at("panel (team)"), tracks.at("panel"));
}

TEST_F(Recording, ALongChainIsItsOwnCriticalPathAndEveryMomentHasACause) {
  run_chain(30'000);
  const auto [run, found] = opened_run(directory.path);
  ASSERT_EQ(found.critical_path.size(), 30'000);
  for (std::size_t step = 1; step != found.critical_path.size(); ++step)
    ASSERT_LE(run.nodes[found.critical_path[step - 1]].end, run.nodes[found.critical_path[step]].begin);
  double all = 0;
  for (const double share : found.accounts.at(0).shares) all += share;
  EXPECT_NEAR(all, 1, 1e-6);
}

TEST_F(Recording, ThreadsMaySubmitAtOnceUnderMoreNamesThanThereAreSlots) {
  {
    runtime rt(wanted);
    std::vector<std::jthread> threads;
    for (int thread = 0; thread != 4; ++thread) {
      threads.emplace_back([&] {
        for (int i = 0; i != 1000; ++i) rt.submit("task " + std::to_string(i), [] {});
      });
    }
  }
  const opened_run trace(directory.path);
  EXPECT_THAT(trace.found.kernels, testing::SizeIs(1000));
  EXPECT_THAT(trace.found.kernels, testing::Each(testing::Field(&traces::kernel_total::tasks, 4)));
}

TEST_F(Recording, FailedAndSkippedTasksAreMarkedAndCounted) {
  {
    runtime rt(wanted);
    const auto x = rt.value<int>("x");
    rt.submit("break", write(x), [](int& /*value*/) { throw std::runtime_error("bad pivot"); });
    rt.submit("use", read(x), [](int /*value*/) {});
    rt.submit("other", [] {});
    EXPECT_THROW(rt.wait(), task_error);
    EXPECT_EQ(rt.counters().tasks_submitted, 3);
    EXPECT_EQ(rt.counters().tasks_finished, 3);
    EXPECT_EQ(rt.counters().tasks_failed, 2);
  }
  const opened_run trace(directory.path);
  EXPECT_EQ(trace.found.failed, 2);
  EXPECT_THAT(trace.graph(), HasSubstr(R"(label="use\nfailed")"));
}

TEST_F(Recording, CopiesEvictionsAndMemoryAgreeWithTheRuntimesOwnFigures) {
  constexpr std::size_t tile = 1024 * sizeof(int);
  simulation device;
  wanted.cuda_memory = {{3 * tile}};
  runtime_counters counts;
  memory_usage usage;
  {
    const auto rt = simulate(device, wanted);
    std::vector<handle<int>> tiles;
    for (int i = 0; i != 8; ++i) {
      tiles.push_back(rt->vector<int>("tile " + std::to_string(i), 1024));
      rt->submit("fill", write(tiles.back()), [](view<int> to) { std::ranges::fill(to, 1); });
    }
    for (std::size_t step = 0; step != 24; ++step)
      rt->submit("touch", read_write(tiles[step % 8]), on_cuda([](cuda_queue& /*queue*/, auto /*to*/) {}))
          .wait();
    for (const handle<int>& each : tiles) (void)rt->acquire(read(each));
    rt->wait();
    counts = rt->counters();
    usage = rt->memories().at(1);
  }
  const auto [run, found] = opened_run(directory.path);
  EXPECT_EQ(counts.tasks_on_devices, 24);
  EXPECT_GE(counts.evictions, 16);
  const traces::memory_total& memory = found.memories.at(1);
  EXPECT_EQ(run.memory_name(0, memory.memory), "CUDA 0");
  EXPECT_EQ(memory.budget, 3 * tile);
  EXPECT_EQ(memory.peak, usage.peak);
  EXPECT_EQ(memory.levels.back().second, 0);
  EXPECT_EQ(memory.bytes_in, counts.bytes_to_devices);
  EXPECT_EQ(memory.bytes_out, counts.bytes_from_devices);
  EXPECT_EQ(memory.evictions, counts.evictions);
  EXPECT_FALSE(run.copies.front().for_eviction);
  EXPECT_GE(std::ranges::count(run.copies, true, &traces::traced_copy::for_eviction), 16);
  EXPECT_EQ(run.texts[run.copies.front().name], "tile 0");
  EXPECT_THAT(found.kernels, Contains(testing::AllOf(
                                 testing::Field(&traces::kernel_total::processor, testing::StrEq("CUDA")),
                                 testing::Field(&traces::kernel_total::tasks, 24))));
}

TEST_F(Recording, ShowsWhatWentToTheDisk) {
  const scratch_directory disk;
  wanted.host_memory = 2 * 16384;
  wanted.disk_directory = disk.path;
  {
    runtime rt(wanted);
    std::vector<handle<char>> tiles;
    for (int i = 0; i != 6; ++i) {
      tiles.push_back(rt.vector<char>("tile", 16384));
      rt.submit("fill", write(tiles.back()), [](view<char> to) { std::ranges::fill(to, 1); }).wait();
    }
    for (const handle<char>& each : tiles) rt.submit("look", read(each), [](auto /*from*/) {}).wait();
  }
  const auto [run, found] = opened_run(directory.path);
  EXPECT_EQ(run.memory_name(0, found.memories.back().memory), "disk");
  EXPECT_GE(found.memories.back().bytes_in, 4 * 16384);
  EXPECT_GE(found.memories.back().bytes_out, 4 * 16384);
  EXPECT_EQ(found.memories.front().peak, 2 * 16384);
}

TEST_F(Recording, AKilledJobsTraceHasEverythingUpToTheSignal) {
  const auto job = [&] {
    runtime rt(wanted);
    gate submitted;
    task last = rt.submit("hold", [&] { submitted.pass(); });
    for (int i = 0; i != 5000; ++i) last = rt.submit("step", after(last), [] {});
    last = rt.submit("doomed", after(last), [] { std::raise(SIGKILL); });
    rt.submit("never", after(last), [] {});
    submitted.open();
    rt.wait();
  };
  EXPECT_EXIT(job(), testing::KilledBySignal(SIGKILL), "");
  const opened_run trace(directory.path);
  EXPECT_EQ(trace.found.tasks, 5003);
  EXPECT_EQ(trace.found.unfinished, 2);
  EXPECT_THAT(trace.caveats(), ElementsAre(HasSubstr("killed"), HasSubstr("\"doomed\" was still running")));
  EXPECT_THAT(trace.edges(), Contains("doomed -> never"));
}

TEST_F(Recording, TheProgramGoesOnWhenItsTraceCannotGrow) {
  const auto job = [&] {
    const rlimit limit{100'000, 100'000};
    setrlimit(RLIMIT_FSIZE, &limit);
    run_chain(20'000);
    std::_Exit(0);
  };
  EXPECT_EXIT(job(), testing::ExitedWithCode(0), "ends here, and the program goes on");
  const opened_run trace(directory.path);
  EXPECT_GT(trace.found.tasks, 100);
  EXPECT_LT(trace.found.tasks, 20'000);
  EXPECT_THAT(trace.caveats(), Contains(HasSubstr("cut short")));
}

TEST_F(Recording, RefusesADirectoryThatItCannotMake) {
  std::ofstream(directory.path + "/file") << "in the way";
  wanted.trace = directory.path + "/file/trace";
  EXPECT_THAT([&] { runtime rt(wanted); }, throws("SIDUS_TRACE", "file/trace", "Not a directory"));
}

TEST_F(Recording, RunsShareADirectoryAndTheLatestWithTasksIsChosen) {
  const scoped_variable variable("SIDUS_TRACE", directory.path.c_str());
  wanted.trace.reset();
  for (const int length : {3, 7, 0}) run_chain(length);
  const traces::catalogue trace(directory.path);
  ASSERT_EQ(trace.runs().size(), 3);
  EXPECT_EQ(opened_run(trace.read(1)).found.tasks, 3);
  EXPECT_EQ(trace.choose({}), 2);
  EXPECT_THAT([&] { (void)trace.choose(4); }, throws<traces::bad_trace>("no run 4", "3 runs"));
}

TEST_F(Recording, LabelsStayTextInEveryOutput) {
  const std::string markup = R"(</script><!-- "a" \N & 'b' 行列 مصفوفة)";
  {
    runtime rt(wanted);
    rt.submit(markup, [] {}).wait();
    rt.submit(std::string("\x1B[2J\n\xFF\0!", 8), [] {}).wait();
    rt.submit(std::string(254, 'x') + "行列", [] {});
  }
  const opened_run trace(directory.path);
  const auto names =
      UnorderedElementsAre(markup, std::string("\x1B[2J\n\\xFF\0!", 11), std::string(254, 'x') + "\\xE8");
  const auto names_in = [](const auto& objects) {
    std::vector<std::string> all;
    for (const auto& each : objects) {
      if (each.value("cat", "task") == "task") all.push_back(each["name"]);
    }
    return all;
  };
  EXPECT_THAT(names_in(trace.events("X")), names);
  EXPECT_THAT(names_in(nlohmann::json::parse(trace.graph({.as_json = true}))["nodes"]), names);
  EXPECT_THAT(names_in(nlohmann::json::parse(summary_as_json(trace.run, trace.found).dump())["kernels"]),
              names);
  EXPECT_THAT(trace.graph(), HasSubstr(R"(label="</script><!-- \"a\" \\N &amp; 'b' 行列 مصفوفة\n)"));
  EXPECT_THAT(trace.graph(), HasSubstr(R"(label="\\x1B[2J\\x0A\\xFF\\x00!\n)"));
  std::ostringstream page;
  write_page(trace.run, trace.found, page);
  EXPECT_THAT(page.str(), HasSubstr(R"(\u003c/script>\u003c!-- \"a\")"));
  EXPECT_THAT(page.str(), testing::Not(HasSubstr("<!--")));
}

TEST_F(Recording, TheSummaryIsPrintedAtExitEvenIfTheRuntimeLivesOn) {
  const auto job = [&] {
    setenv("SIDUS_STATS", "1", 1);
    static runtime* const rt = new runtime(cpus(1));
    for (int i = 0; i != 12; ++i) rt->submit("step", [] {});
    rt->wait();
    std::exit(0);
  };
  EXPECT_EXIT(job(), testing::ExitedWithCode(0), "sidus: 12 tasks in ");
}

TEST_F(Recording, OnlyALongRunShowsItsProgress) {
  const scoped_variable variable("SIDUS_PROGRESS", "1");
  const std::string log = directory.path + "/log";
  const auto job = [&] {
    if (std::freopen(log.c_str(), "w", stderr) == nullptr) std::abort();
    std::setbuf(stderr, nullptr);
    {
      runtime rt(cpus(1));
      rt.submit("brief", [] {}).wait();
      rt.submit("long", [&] {
        while (std::filesystem::is_empty(log)) std::this_thread::sleep_for(std::chrono::milliseconds(20));
      });
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(job(), testing::ExitedWithCode(0), "");
  std::ostringstream lines;
  lines << std::ifstream(log).rdbuf();
  EXPECT_THAT(lines.str(), testing::MatchesRegex("sidus: 1 of 2 tasks done after [0-9.]+ s, [0-9]+ a second\n"
                                                 "sidus: 2 of 2 tasks done after [0-9.]+ s\n"));
}

}  // namespace
}  // namespace sidus::test
