// Traces whose every time is known: where the time was lost, clocks, damage, and the stored sample.

#include <fstream>
#include <numeric>
#include <random>

#include "support/helpers.hpp"
#include "trace/written_file.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace sidus::test {
namespace {

using testing::HasSubstr;
using traces::time_use;
using at = written_file::at;
using id = written_file::node;

constexpr std::int64_t ms = 1'000'000;

/// Checks every share of the busiest kind of worker, and the remedy for the largest loss.
void expect_time(const opened_run& trace, std::map<time_use, double> shares, const char* remedy) {
  const traces::time_account& account = trace.found.accounts.at(0);
  for (std::size_t index = 0; index != traces::time_uses; ++index) {
    const auto use = static_cast<time_use>(index);
    EXPECT_NEAR(account.share(use), shares[use], 1e-3) << name_of_use(use);
  }
  EXPECT_THAT(remedy_for(account.losses().front(), account, trace.run, trace.found).advice,
              HasSubstr(remedy));
}

TEST(LostTime, AChainLosesItToTheCriticalPath) {
  written_file file(4);
  file.submit(1, "factor", 0);
  file.submit(2, "aside", 0);
  file.submit(3, "update", 0, {1, 2});
  file.run(1, 0, 0, 8 * ms);
  file.run(2, 1, 0, 2 * ms);
  file.run(3, 0, 8 * ms, 10 * ms);
  const opened_run trace = open_files({file.bytes()});
  EXPECT_EQ(trace.found.critical_time, 10 * ms);
  expect_time(trace, {{time_use::tasks, 0.3}, {time_use::critical_path, 0.7}}, "\"factor\" is 80%");
}

TEST(LostTime, AProgramThatSubmitsLateLosesItToSubmission) {
  written_file file(1);
  file.submit(1, "early", 0);
  file.submit(2, "late", 9 * ms, {1});
  file.run(1, 0, 0, ms);
  file.run(2, 0, 9 * ms, 10 * ms);
  expect_time(open_files({file.bytes()}), {{time_use::tasks, 0.2}, {time_use::submission, 0.8}},
              "Submit ahead");
}

TEST(LostTime, ARankWithAllTheWorkLosesItToImbalance) {
  written_file busy(1, 0, 2);
  for (int task = 0; task != 10; ++task) {
    busy.submit(task, "work", 0);
    busy.run(task, 0, task * ms, (task + 1) * ms);
  }
  expect_time(open_files({busy.bytes(), written_file(1, 1, 2).bytes()}),
              {{time_use::tasks, 0.5}, {time_use::imbalance, 0.45}, {time_use::critical_path, 0.05}},
              "rank 0 has 10.0 ms of it, and rank 1 has 0 ns");
}

TEST(LostTime, AChainAsLongAsTheRunIsBlamedThoughOtherTasksQueueBesideIt) {
  written_file slow(2, 0, 2);
  slow.submit(1, "slow cell", 0);
  slow.run(1, 0, 0, 99 * ms);
  for (int task = 0; task != 100; ++task) {
    slow.submit(2 + task, "cell", 0);
    slow.run(2 + task, 1, task * ms, (task + 1) * ms);
  }
  const opened_run trace = open_files({slow.bytes(), written_file(2, 1, 2).bytes()});
  const traces::time_account& account = trace.found.accounts.at(0);
  EXPECT_NEAR(account.share(time_use::critical_path), 0.99 - account.share(time_use::tasks), 1e-6);
  EXPECT_THAT(verdict_on(trace.run, trace.found), HasSubstr("was to the critical path"));
  EXPECT_THAT(remedy_for(time_use::critical_path, account, trace.run, trace.found).advice,
              HasSubstr("\"slow cell\" is 100%"));
  EXPECT_LE(remedy_for(time_use::imbalance, account, trace.run, trace.found).gain, 1.001 * ms);
  for (const traces::time_by_use& slice : account.slices)
    EXPECT_NEAR(std::accumulate(slice.begin(), slice.end(), 0.0), 1, 1e-6);
}

/// A device runs "kernel" for 1 ms, from `begin`. The task has been ready since 0.
written_file with_one_kernel(std::int64_t begin) {
  written_file file(1);
  file.add(0, record_kind::memory, {1, 1, 4096, "card"});
  file.submit(1, "kernel", 0, {}, 2);
  file.add(2, record_kind::issued, {at{begin}, id{1}, 1, 0});
  file.add(2, record_kind::ran, {at{begin + ms}, 0, ms, id{1}});
  file.add(2, record_kind::finished, {at{begin + ms}, id{1}});
  return file;
}

TEST(Remedy, ForADeviceThatWaitsForTheCpusNamesTheirKernel) {
  written_file file = with_one_kernel(0);
  file.submit(2, "assemble", 0, {1});
  file.run(2, 0, 2 * ms, 10 * ms);
  const opened_run trace = open_files({file.bytes()});
  const traces::time_account& devices = trace.found.accounts.at(1);
  const auto [advice, gain] = remedy_for(devices.losses().front(), devices, trace.run, trace.found);
  EXPECT_THAT(advice, HasSubstr("Only the CPUs may run \"assemble\""));
  EXPECT_NEAR(gain, 8 * ms, 1000);
}

TEST(Remedy, ForADeviceThatIsFedLateNamesTheKernelAndItsDelay) {
  const opened_run trace = open_files({with_one_kernel(3 * ms).bytes()});
  expect_time(trace, {{time_use::tasks, 0.25}, {time_use::scheduling, 0.75}},
              "\"kernel\" starts 3.00 ms later than it could, on average. The thread that launches it");
  EXPECT_NEAR(summary_as_json(trace.run, trace.found)["workers"][0]["lost"][0]["gain_seconds"], 0.003, 1e-6);
}

TEST(LostTime, BriefTasksAreNotToldToSpreadMoreFinely) {
  std::vector<std::string> files;
  for (int rank = 0; rank != 2; ++rank) {
    written_file file(1, rank, 2);
    for (int task = 0; task != 10; ++task) {
      const int begin = 1000 * (10 * rank + task);
      file.submit(task, "crumb", 0);
      file.run(task, 0, begin, begin + 1000);
    }
    files.push_back(file.bytes());
  }
  const opened_run trace = open_files(files);
  EXPECT_THAT(remedy_for(time_use::imbalance, trace.found.accounts.at(0), trace.run, trace.found).advice,
              HasSubstr("more work: \"crumb\""));
}

TEST(LostTime, TheVerdictNamesOneTaskThatDwarfsItsFellows) {
  for (const std::int64_t first : {5 * ms, 500 * ms}) {
    written_file file(1);
    for (int task = 0; task != 10; ++task) {
      file.submit(task, "blend", 0);
      file.run(task, 0, task == 0 ? 0 : first + (task - 1) * ms, first + task * ms);
    }
    const opened_run trace = open_files({file.bytes()});
    const std::string verdict = verdict_on(trace.run, trace.found);
    EXPECT_EQ(verdict.find("One \"blend\" took") != std::string::npos, first == 500 * ms) << verdict;
  }
}

TEST(LostTime, ADeviceThatWaitsForACopyLosesItToTransfersOrToEviction) {
  for (const bool was_evicted : {false, true}) {
    written_file file(1);
    file.add(0, record_kind::memory, {1, 1, 4096, "card"});
    file.submit(1, "kernel", 0, {}, 2);
    if (was_evicted) file.add(2, record_kind::evicted, {at{0}, 1, 55, 1});
    file.add(2, record_kind::issued, {at{0}, id{1}, 1, 0});
    file.add(2, record_kind::copied, {at{10 * ms}, 4 * ms, 6 * ms, 0, 1, 4096, 55, "tile"});
    file.add(2, record_kind::ran, {at{10 * ms}, 0, 4 * ms, id{1}});
    file.add(2, record_kind::finished, {at{10 * ms}, id{1}});
    expect_time(open_files({file.bytes()}),
                {{time_use::tasks, 0.4}, {was_evicted ? time_use::eviction : time_use::transfers, 0.6}},
                was_evicted ? "Raise the budget of CUDA 0" : "Keep values on the device");
  }
}

/// Rank 0 works from 1 to 2 s and sends. The value arrives at 10 s, and rank 1 works until 11 s.
std::vector<std::string> slow_message(std::int64_t offset, double drift, bool meets = true) {
  constexpr std::int64_t second = 1000 * ms;
  written_file sender(1, 0, 2);
  written_file receiver(1, 1, 2, offset, drift);
  for (std::int64_t series = 0; meets && series != 2; ++series) {
    const std::int64_t start = series * 12 * second;
    sender.meet(series, start, start + 9 * ms);
    receiver.meet(series, start + 8 * ms, start + 30 * ms);
    sender.meet(series, start + 40 * ms, start + 40 * ms + 1000);
    receiver.meet(series, start + 40 * ms, start + 40 * ms + 1200);
  }
  sender.submit(1, "produce", second);
  sender.submit(2, "send", second, {1}, 0);
  sender.run(1, 0, second, 2 * second);
  sender.send(2, 1, 2 * second);
  receiver.submit(1, "receive", second, {}, 0);
  receiver.submit(2, "consume", second, {1});
  receiver.receive(1, 0, 10 * second);
  receiver.run(2, 0, 10 * second, 11 * second);
  return {sender.bytes(), receiver.bytes()};
}

TEST(LostTime, ASlowMessageLosesItToTransfersAndThePathCrossesRanks) {
  const opened_run trace = open_files(slow_message(0, 0));
  expect_time(trace, {{time_use::tasks, 0.1}, {time_use::transfers, 0.8}, {time_use::critical_path, 0.1}},
              "64.0 KiB went from rank 0 to rank 1");
  EXPECT_EQ(trace.found.critical_path.size(), 2);
  EXPECT_THAT(trace.edges(), testing::ElementsAre("produce -> consume"));
}

TEST(Traffic, IsTotalledForItsHandleAndForTheTaskThatNeededIt) {
  const opened_run trace = open_files(slow_message(0, 0));
  const nlohmann::ordered_json summary = summary_as_json(trace.run, trace.found);
  EXPECT_EQ(summary["traffic_by_handle"].dump(),
            R"([{"name":"halo","messages":1,"message_bytes":65536,"copies":0,"copy_bytes":0}])");
  EXPECT_EQ(summary["traffic_by_task"].dump(),
            R"([{"name":"consume","source":"test.cpp:7","messages":1,"bytes":65536}])");
  EXPECT_THAT(
      summary["workers"][0]["lost"][0]["remedy"].get<std::string>(),
      HasSubstr(R"("consume" needed 64.0 KiB from other ranks. The handle that moved most is "halo")"));
}

TEST(Traffic, OfTilesAndPiecesCountsForTheirWhole) {
  written_file file = with_one_kernel(0);
  for (const char* name : {"A1(0,1)", "A1(2,3)[4]", "A1", "A2[0]", "f(x)", "(7)"})
    file.add(2, record_kind::copied, {at{ms}, 0, 0, 0, 1, 8, 55, name});
  const opened_run trace = open_files({file.bytes()});
  std::map<std::string, std::uint64_t> copies;
  for (const traces::handle_traffic& each : trace.found.traffic_by_handle) copies[each.name] = each.copies;
  EXPECT_EQ(copies, (decltype(copies){{"A1", 3}, {"A2", 1}, {"f(x)", 1}, {"(7)", 1}}));
}

TEST(Traffic, ByHandleAddsUpToAllThatMoved) {
  const opened_run trace(SAMPLE);
  std::uint64_t sent = 0;
  std::uint64_t copied = 0;
  for (const traces::handle_traffic& each : trace.found.traffic_by_handle) {
    sent += each.message_bytes;
    copied += each.copy_bytes;
  }
  EXPECT_EQ(sent, 3 * 4096);
  EXPECT_EQ(copied, 10 * 4096);
}

TEST(Clocks, AnOffsetOfDaysAndADriftAreTakenOutOfTheArrows) {
  const opened_run trace = open_files(slow_message(250'000'000 * ms, 1e-4));
  EXPECT_THAT(trace.run.ranks[1].clock.error, testing::Optional(testing::Lt(1200)));
  const nlohmann::json start = trace.events("s").at(0);
  const nlohmann::json end = trace.events("f").at(0);
  EXPECT_EQ(start["id"], end["id"]);
  EXPECT_EQ(start["pid"], 1);
  EXPECT_EQ(end["pid"], 2);
  EXPECT_NEAR(start["ts"], 1e6, 5);
  EXPECT_NEAR(end["ts"], 9e6, 5);
  EXPECT_THAT(trace.caveats(), testing::IsEmpty());
}

TEST(Clocks, WithoutMeetingsTheDatesServeAndTheReportSaysSo) {
  const opened_run trace = open_files(slow_message(5000 * ms, 0, false));
  EXPECT_EQ(trace.run.messages.at(0).length(), 8000 * ms);
  EXPECT_THAT(trace.caveats(), testing::ElementsAre(HasSubstr("rank 1 is aligned only by its date")));
}

TEST(StoredSample, OfVersionOneStillSaysWhatItDid) {
  const opened_run trace(SAMPLE);
  const nlohmann::ordered_json summary = summary_as_json(trace.run, trace.found);
  EXPECT_EQ(summary["ranks"].size(), 4);
  EXPECT_EQ(summary["tasks"], 14);
  EXPECT_EQ(summary["failed_tasks"], 1);
  EXPECT_EQ(summary["message_bytes"], 3 * 4096);
  EXPECT_EQ(summary["copy_bytes"], 10 * 4096);
  EXPECT_EQ(summary["kernels"][2]["name"], "行列 مصفوفة");
  EXPECT_EQ(summary["kernels"][6]["processor"], "CUDA");
  EXPECT_EQ(summary["memories"][2]["evictions"], 4);
  EXPECT_NEAR(summary["critical_path"]["seconds"], 0.0641, 1e-4);
  EXPECT_EQ(trace.edges().size(), 9);
  EXPECT_EQ(trace.events("f").size(), 3);
  EXPECT_EQ(trace.events("f", true).size(), 3 + 6);
  EXPECT_THAT(trace.caveats(), testing::IsEmpty());
}

TEST(StoredSample, OfVersionTwoStillShowsBodiesThatWaited) {
  const opened_run trace(SAMPLE_OF_VERSION_2);
  EXPECT_EQ(trace.found.tasks, 4);
  EXPECT_THAT(trace.edges(),
              testing::IsSupersetOf({"first -> parent", "grandchild -> child", "child -> parent"}));
  EXPECT_THAT(trace.caveats(), testing::IsEmpty());
}

TEST(Damage, AMissingRankIsMentioned) {
  EXPECT_THAT(open_files({slow_message(0, 0)[1]}).caveats(), testing::ElementsAre(HasSubstr("lacks 1 rank")));
}

TEST(Damage, IsRefusedWithItsCause) {
  const auto refused = [](const std::string& bytes, const char* cause) {
    EXPECT_THAT([&] { open_files({bytes}); }, throws<traces::bad_trace>("\"file\"", cause));
  };
  const auto with = [](record_kind what, std::initializer_list<written_file::field> fields) {
    written_file file(2);
    file.add(1, what, fields);
    return file.bytes();
  };
  const std::string sound = written_file(2).bytes();
  refused("", "is empty");
  refused("{\"traceEvents\": []}", "not a Sidus trace");
  refused(std::string(sound).replace(8, 1, "\3"), "version 3, but this sidus reads versions 1 to 2");
  refused(sound.substr(0, 20), "ends before its first record");
  refused(std::string(sound).replace(19, 1, "\x7F"), "near byte 16: a block has");
  refused(with(record_kind{200}, {}), "no event of kind 200");
  refused(with(record_kind::began, {at{0}, id{1}, 2}), "is 2, but must be below 2");
  refused(with(record_kind::began, {at{0}}), "goes beyond its block");
  refused(with(record_kind::submitted, {at{0}, id{1}, 9}), "holds no site");
  refused(with(record_kind::arrived, {at{0}, 0, 0, 0}), "a cluster is 0");
  refused(with(record_kind::woken, {-1}), "2^60 or more");
}

TEST(Damage, AFileCutAnywhereAfterItsDescriptionKeepsItsWholeRecords) {
  written_file file(1);
  const std::size_t description = file.bytes().size();
  for (int task = 0; task != 5; ++task) {
    file.submit(task, "work", task);
    file.run(task, 0, (task + 1) * ms, (task + 2) * ms);
  }
  const std::string whole = file.bytes();
  std::uint64_t tasks = 0;
  for (std::size_t size = description; size != whole.size(); ++size) {
    const opened_run trace = open_files({whole.substr(0, size)});
    EXPECT_THAT(trace.found.tasks, testing::AnyOf(tasks, tasks + 1)) << size;
    tasks = trace.found.tasks;
  }
  EXPECT_EQ(tasks, 5);
  EXPECT_THAT(open_files({whole.substr(0, whole.size() - 1)}).caveats(),
              testing::Contains(HasSubstr("cut short")));
}

TEST(Damage, ChangedBytesAreRefusedOrReadButNeverFatal) {
  std::string sample;
  for (const auto& entry : std::set<std::filesystem::path>(std::filesystem::directory_iterator(SAMPLE), {})) {
    std::ostringstream bytes;
    bytes << std::ifstream(entry, std::ios::binary).rdbuf();
    sample += bytes.str();
  }
  std::mt19937 random(1);
  for (int round = 0; round != 300; ++round) {
    std::vector<std::uint8_t> bytes(sample.begin(), sample.end());
    for (int changes = 1 + round % 3; changes != 0;) {
      std::uint8_t& byte = bytes[random() % bytes.size()];
      if (byte == 0) continue;  // Most of those are spare room.
      byte ^= static_cast<std::uint8_t>(1U << random() % 8);
      --changes;
    }
    EXPECT_NO_THROW(LLVMFuzzerTestOneInput(bytes.data(), bytes.size())) << round;
  }
}

}  // namespace
}  // namespace sidus::test
