#include <unistd.h>

#include <cstdio>

#include "runtime/engine.hpp"
#include "support/helpers.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr std::chrono::milliseconds many_timeouts{200};

settings impatient(int workers = 1, double seconds = 0.02) {
  settings wanted = cpus(workers);
  wanted.stall_timeout = seconds;
  wanted.on_stall = "wait";
  return wanted;
}

/// Collects standard error while it lives. Any thread may read it.
class overheard {
 public:
  overheard() { dup2(fileno(file_), STDERR_FILENO); }
  ~overheard() {
    dup2(before_, STDERR_FILENO);
    close(before_);
    std::fclose(file_);
  }
  overheard(const overheard&) = delete;
  overheard& operator=(const overheard&) = delete;

  [[nodiscard]] std::string text() const {
    std::string all(1 << 16, '\0');
    all.resize(
        static_cast<std::size_t>(std::max<ssize_t>(pread(fileno(file_), all.data(), all.size(), 0), 0)));
    return all;
  }
  [[nodiscard]] int reports() const {
    const std::string all = text();
    int count = 0;
    for (std::size_t at = 0; (at = all.find("still waiting", at)) != std::string::npos; ++at) ++count;
    return count;
  }

 private:
  std::FILE* file_ = std::tmpfile();
  int before_ = dup(STDERR_FILENO);
};

/// Returns the report of a wait that only `cure` can end.
std::string report_of(const std::function<void()>& wait, const std::function<void()>& cure) {
  const overheard output;
  const std::jthread rescuer([&] {
    spin_until([&] { return output.reports() != 0; });
    cure();
  });
  wait();
  return output.text();
}

TEST(Stall, NamesABodyThatWaitsForItsChildren) {
  runtime rt(impatient());
  std::optional<host_access<int, 0>> held;
  gate is_held;
  const task parent = rt.submit("parent", [&] {
    const auto own = rt.value<int>("own");
    held.emplace(rt.acquire(write(own)));
    is_held.open();
    rt.spawn("child", read(own), [](int /*value*/) {}).wait();
  });
  is_held.pass();
  const std::string report = report_of([&] { parent.wait(); }, [&] { held.reset(); });
  EXPECT_THAT(report,
              ContainsRegex("the body of \"parent\" .stalls_test.cpp:[0-9]+. waits for its children"));
  EXPECT_THAT(report, HasSubstr("task \"child\""));
}

TEST(Stall, NamesTheHeldAcquireAndTheChainToTheAwaitedTask) {
  runtime rt(impatient());
  const auto x = rt.value<int>("x");
  const auto y = rt.value<int>("y");
  auto held = rt.acquire(write(x));
  *held = 1;
  rt.submit("aside", read(x), [](int /*x*/) {});
  rt.submit("first", read(x), write(y), [](int from, int& to) { to = from; });
  const task second = rt.submit("second", read_write(y), [](int& value) { ++value; });
  rt.submit("later", read(y), [](int /*y*/) {});
  EXPECT_THAT(
      report_of([&] { second.wait(); }, [&] { held.release(); }),
      ContainsRegex(
          "stalled in task::wait\\(\\) \\(stalls_test.cpp:[0-9]+\\).*transfers: 4\n"
          ".*the acquire of \"x\" \\(stalls_test.cpp:[0-9]+\\) is still held by this thread\n"
          "[^\n]*holds up task \"first\" \\(stalls_test.cpp:[0-9]+\\), which reads \"x\", writes \"y\"\n"
          "[^\n]*then task \"second\"[^\n]*updates \"y\"; the wait is for this\n"));
  EXPECT_EQ(*rt.acquire(read(y)), 2);
}

TEST(Stall, NamesTheEventThatIsNotSetAndWhatItHoldsUp) {
  runtime rt(impatient());
  const event loaded(rt, "loaded");
  const task user = rt.submit("use", after(loaded), [] {});
  EXPECT_THAT(report_of([&] { user.wait(); }, [&] { loaded.set(); }),
              ContainsRegex("event \"loaded\" \\(stalls_test.cpp:[0-9]+\\) has not been set\n"
                            "[^\n]*holds up task \"use\"[^\n]*; the wait is for this\n"));
}

TEST(Stall, NamesThePauseEvenIfATeamIsHalfAssembled) {
  runtime rt(impatient(2));
  gate busy;
  gate may_end;
  rt.submit("busy", on_worker({processor::cpu, 1}), [&] {
    busy.open();
    may_end.pass();
  });
  busy.pass();
  rt.submit("team", cores(2), [] {});
  // The third node is the one that summons the busy worker.
  spin_until([&] { return detail::door::inside(rt)->threads().unfinished() == 3; });
  rt.pause();
  may_end.open();
  EXPECT_THAT(report_of([&] { rt.wait(); }, [&] { rt.resume(); }),
              ContainsRegex("pause\\(\\) \\(stalls_test.cpp:[0-9]+\\) has had no resume"));
}

TEST(Stall, EveryKindOfWaitReportsAndSaysWhichItIs) {
  int value = 0;
  runtime rt(impatient());
  const worker_group group(rt, "all", {{processor::cpu, 0}});
  const auto x = rt.value<int>("x");
  auto y = rt.value("y", value);
  const std::pair<const char*, std::function<void()>> waits[] = {
      {"runtime::wait()", [&] { rt.wait(); }},
      {"handle::wait()", [&] { y.wait(); }},
      {"acquire()", [&] { (void)rt.acquire(read(y)); }},
      {"worker_group::wait()", [&] { group.wait(); }},
      {"the destructor of a handle", [&] { y = {}; }}};
  for (const auto& [name, wait] : waits) {
    auto held = rt.acquire(write(x));
    rt.submit("behind", read(x), write(y), in_group(group), [](auto /*x*/, int& to) { to = 1; });
    const std::string report = report_of(wait, [&] { held.release(); });
    EXPECT_THAT(report, HasSubstr(std::string("stalled in ") + name));
    EXPECT_THAT(report, HasSubstr("task \"behind\""));
  }
}

TEST(Stall, IsReportedOnceHoweverManyThreadsWait) {
  runtime rt(impatient());
  const auto x = rt.value<int>("x");
  auto held = rt.acquire(write(x));
  rt.submit("behind", write(x), [](int& value) { value = 1; });
  const overheard output;
  const std::jthread one([&] { rt.wait(); });
  const std::jthread two([&] { x.wait(); });
  spin_until([&] { return output.reports() != 0; });
  std::this_thread::sleep_for(many_timeouts);
  EXPECT_EQ(output.reports(), 1);
  EXPECT_THAT(output.text(), HasSubstr("held by another thread"));
  held.release();
}

TEST(Stall, ALongChainIsShortenedAndLabelsStayOnTheirLine) {
  runtime rt(impatient());
  const auto x = rt.value<int>("x");
  auto held = rt.acquire(write(x));
  for (int step = 0; step != 1000; ++step)
    rt.submit("step\n" + std::to_string(step), write(x), [](int& value) { value = 1; });
  EXPECT_THAT(report_of([&] { rt.wait(); }, [&] { held.release(); }),
              ContainsRegex("step\\?0\".*step\\?2\".*then 994 more.*step\\?997\".*step\\?999\""));
}

TEST(Stall, ALongTaskKernelOrCallbackIsNone) {
  simulation simulated;
  const auto rt = simulate(simulated, impatient());
  const overheard output;
  std::atomic<bool> began{false};
  const auto take_long = [&] {
    began = true;
    std::this_thread::sleep_for(many_timeouts);
  };
  const auto wait = [&] {
    spin_until([&] { return began.exchange(false); });
    rt->wait();
  };
  rt->submit("body", take_long);
  wait();
  rt->submit("kernel",
             on_cuda([&](cuda_queue& queue) { static_cast<simulated_queue&>(queue).enqueue(take_long); }));
  wait();
  // This callback runs on a thread of the program's.
  const std::jthread other([&] {
    detail::door::inside(*rt)->own_tasks().join({}, {},
                                                [&](const std::exception_ptr& /*thrown*/) { take_long(); });
  });
  wait();
  EXPECT_EQ(output.text(), "");
}

TEST(Stall, ATimeoutOfZeroSwitchesItOff) {
  runtime rt(impatient(1, 0));
  const auto x = rt.value<int>("x");
  auto held = rt.acquire(write(x));
  rt.submit("behind", write(x), [](int& value) { value = 1; });
  const overheard output;
  const std::jthread waiting([&] { rt.wait(); });
  std::this_thread::sleep_for(many_timeouts);
  held.release();
  EXPECT_EQ(output.text(), "");
}

TEST(Stall, ADeviceSaysWhichTaskCannotHaveItsMemory) {
  simulation simulated;
  settings wanted = impatient();
  wanted.cuda_memory = {{4096}};
  const auto rt = simulate(simulated, wanted);
  const auto lent = rt->vector<char>("lent", 4096);
  const auto next = rt->vector<char>("next", 4096);
  const auto nothing = on_cuda([](cuda_queue& /*queue*/, auto /*bytes*/) {});
  rt->submit("fill", write(lent), nothing).wait();
  // As a send straight from the device does.
  detail::replica* loan = detail::coherence::borrow(*detail::door::inside(lent)).second;
  rt->submit("hungry", write(next), nothing);
  detail::engine& inside = *detail::door::inside(*rt);
  spin_until([&] { return inside.workers().device_at(detail::memory_id{1}).shortage().has_value(); });
  EXPECT_THAT(
      report_of([&] { rt->wait(); }, [&] { --loan->loans; }),
      ContainsRegex("task \"hungry\".* waits for 4096 bytes on simulated device 0, where 4096 of 4096"));
}

TEST(Stall, ALayerAboveAddsItsOwnLinesWhileItsWitnessLives) {
  runtime rt(impatient());
  detail::engine& inside = *detail::door::inside(rt);
  std::atomic<bool> over{false};
  const auto wait = [&] { inside.waits().until([&] { return over.exchange(false); }); };
  const auto cure = [&] { over = true; };
  {
    const detail::stall_reporter reporter(
        inside.stalls(), [](detail::stall_report& report) { report.note("the moon is down"); });
    EXPECT_THAT(report_of(wait, cure), HasSubstr("  the moon is down\n"));
  }
  rt.submit("activity", [] {}).wait();
  EXPECT_THAT(report_of(wait, cure), Not(HasSubstr("moon")));
}

TEST(Stall, AReportIsSafeWhileTheGraphMoves) {
  runtime rt(impatient(2, 0));
  const auto x = rt.value<int>("x");
  std::mutex lock;
  detail::task_ref latest;
  std::atomic<int> chains_seen{0};
  const std::jthread reporter([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      detail::stall_report report;
      std::unique_lock held(lock);
      report.cause(latest, "a cause");
      held.unlock();
      if (report.lines({}).size() > 1) ++chains_seen;
    }
  });
  int steps = 0;
  for (int round = 0; round < 300 || chains_seen == 0; ++round) {
    auto held = rt.acquire(write(x));
    *held = steps;
    auto y = rt.value<int>("y");
    const task first = rt.submit("first", read(x), write(y), [](int from, int& to) { to = from; });
    for (int step = 0; step != 20; ++step, ++steps)
      rt.submit("step", read(y), read_write(x), scratch<int>(4),
                [](auto /*y*/, int& value, auto /*room*/) { ++value; });
    y = {};
    const std::lock_guard naming(lock);
    latest = detail::ref_of(first);
  }
  EXPECT_EQ(*rt.acquire(read(x)), steps);
}

}  // namespace
}  // namespace sidus::test
