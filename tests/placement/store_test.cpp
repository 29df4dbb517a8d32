#include "placement/store.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <random>
#include <sstream>

#include "placement/test_bed.hpp"
#include "support/helpers.hpp"

namespace sidus::test {
namespace {

namespace fs = std::filesystem;
using detail::model_store;
using detail::records;
using testing::HasSubstr;

std::string text_in(const fs::path& file) {
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

records one_time(const std::string& task, double ns = 1, detail::stamp updated = 1) {
  records one;
  one.times[{task, "cpu:core", {8}}] = {updated, ns, 0};
  return one;
}

class Store : public testing::Test {
 protected:
  [[nodiscard]] model_store open() const { return model_store({.model_directory = scratch.path}); }
  [[nodiscard]] std::ptrdiff_t files() const {
    return std::distance(fs::directory_iterator(scratch.path), {});
  }

  /// Runs a program that learns something. Returns how many warnings it printed.
  static std::ptrdiff_t warnings_of_a_run(const fs::path& directory) {
    testing::internal::CaptureStderr();
    test_bed(4, {gpu()}, {.model_directory = directory}).teach("step", 2ms, 1ms);
    return std::ranges::count(testing::internal::GetCapturedStderr(), '\n');
  }
  [[nodiscard]] bool knows_the_run() const {
    testing::internal::CaptureStderr();
    const bool known = open().load().times.contains({"step", "cuda:big", {}});
    testing::internal::GetCapturedStderr();
    return known;
  }

  scratch_directory scratch;
  const fs::path planted = scratch.path / "models-planted.json";
  const std::string sample = text_in(SAMPLE_STORE);
};

std::string sidus_name(int number, const char* ending) {
  return fmt::format("models-{0:016x}-{0:016x}{1}", number, ending);
}

TEST_F(Store, NeverRemovesAFileThatSidusDidNotName) {
  std::ofstream(planted) << R"({"layers": 12})";
  EXPECT_EQ(warnings_of_a_run(scratch.path), 1);
  EXPECT_TRUE(fs::exists(planted));
}

TEST_F(Store, OpensVersion1) {
  std::ofstream(planted) << sample;
  test_bed bed(4, {gpu()}, {.model_directory = scratch.path});
  EXPECT_EQ(bed.places.expected_time("blur", host, 4096), 52001ns);
  node& blur = bed.task("blur", {{&bed.value(1024), mode::read}, {&bed.value(3072), mode::write}});
  EXPECT_EQ(bed.places.expected_time(blur, device), 7us);
  EXPECT_EQ(bed.places.expected_time("caf\xC3\xA9 100%", device, 0), 2ms);
  EXPECT_EQ(bed.places.expected_time("caf\xC3\xA9 100%", host, 0), std::nullopt);
  EXPECT_EQ(bed.places.expected_energy("blur", device, 4096), 0.25);
  EXPECT_DOUBLE_EQ(bed.places.link(host, device).value_or(detail::link_cost{}).of(25'000), 9000);
}

TEST_F(Store, KeepsTimesEnergiesAndLinksForEachProduct) {
  {
    test_bed bed(4, {gpu()}, {.model_directory = scratch.path / "new" / "deeper"});
    bed.teach("step", 2ms, 1ms);
    bed.places.record_energy("step", processor::cuda, 0, 3);
    bed.places.set_link(device, host, {5000, 0.125});
  }
  test_bed(4, {gpu("other")}, {.model_directory = scratch.path / "new" / "deeper"}).teach("step", 2ms, 7ms);
  test_bed bed(4, {gpu("other"), gpu()}, {.model_directory = scratch.path / "new" / "deeper"});
  EXPECT_EQ(bed.places.expected_time("step", device, 0), 7ms);
  EXPECT_EQ(bed.places.expected_time("step", second_device, 0), 1ms);
  EXPECT_EQ(bed.places.expected_energy("step", second_device, 0), 3);
  EXPECT_EQ(bed.places.link(second_device, host).value_or(detail::link_cost{}).of(8000), 6000);
  EXPECT_FALSE(bed.places.link(device, host));
}

TEST_F(Store, AnyBytesMakeANameAndTheFileStaysPlainText) {
  records all = one_time("");
  for (int byte = 0; byte != 256; ++byte) {
    all.times.merge(one_time(std::string(255, static_cast<char>(byte))).times);
  }
  all.times.merge(one_time("../\"a\\\" %41 \xC3").times);
  ASSERT_EQ(open().save(all), std::nullopt);
  EXPECT_TRUE(open().load() == all);
  const std::string text = text_in(fs::directory_iterator(scratch.path)->path());
  EXPECT_TRUE(
      std::ranges::all_of(text, [](char each) { return each == '\n' || (each >= ' ' && each <= '~'); }));
}

TEST_F(Store, ADamagedFileCostsOneWarningAndIsReplaced) {
  std::mt19937 random(1);
  std::string junk(4096, ' ');
  std::ranges::generate(junk, [&] { return static_cast<char>(random()); });
  const auto with = [&](std::string_view old, const std::string& replacement) {
    return std::string(sample).replace(sample.find(old), old.size(), replacement);
  };
  for (const std::string& text : {std::string(),
                                  sample.substr(0, sample.size() / 2),
                                  junk,
                                  std::string("[]"),
                                  std::string("null"),
                                  with("1,", "0,"),
                                  with("1,", "\"1\","),
                                  with("7000", "NaN"),
                                  with("7000", "-1"),
                                  with("7000", "1e999"),
                                  with("7000", "1e300"),
                                  with("7000", "\"7000\""),
                                  with("7000", "null"),
                                  with("[1024, 3072]", "1024"),
                                  with("1024", "-1024"),
                                  with("1024", "1.5"),
                                  with("1024", "1,2,3,4,5,6,7,8"),
                                  with("\"blur\"", "7"),
                                  with("blur", std::string(256, 'x')),
                                  with("blur", "%4"),
                                  with("blur", "%-1"),
                                  with("blur", "%zz"),
                                  with("\"bytes_per_ns\": 25", "\"bytes_per_ns\": 0"),
                                  with("\"links\"", "\"other\"")}) {
    SCOPED_TRACE(text);
    const scratch_directory store;
    for (const int number : {1, 2}) std::ofstream(store.path / sidus_name(number, ".json")) << text;
    EXPECT_EQ(warnings_of_a_run(store.path), 1);
    EXPECT_EQ(warnings_of_a_run(store.path), 0);
    EXPECT_EQ(model_store({.model_directory = store.path}).load().times.size(), 2U);
  }
}

TEST_F(Store, WhatItCannotReadCostsOneWarningAndIsLeftAlone) {
  const std::function<void()> obstacles[] = {
      [&] { fs::create_directory(planted); },
      [&] { ASSERT_EQ(mkfifo(planted.c_str(), 0600), 0); },
      [&] { fs::create_symlink(planted, planted); },
      [&] { std::ofstream(planted) << std::string(1 << 20, '['); },
      [&] { std::ofstream(planted) << '[' << std::string(1 << 20, ',') << ']'; },
      [&] {
        std::ofstream(planted) << sample;
        fs::resize_file(planted, std::uintmax_t{1} << 36);
      }};
  for (const auto& plant : obstacles) {
    plant();
    EXPECT_EQ(warnings_of_a_run(scratch.path), 1);
    EXPECT_TRUE(knows_the_run());
    EXPECT_TRUE(fs::remove(planted));
    fs::remove(fs::directory_iterator(scratch.path)->path());
  }
}

TEST_F(Store, LeavesNewerVersionsAndStrangersFilesAsTheyAre) {
  const std::string newer = R"({"version": 2, "times": "something else"})";
  std::ofstream(planted) << newer;
  std::ofstream(scratch.path / "notes.json") << "mine";
  EXPECT_EQ(warnings_of_a_run(scratch.path), 0);
  EXPECT_TRUE(knows_the_run());
  EXPECT_EQ(text_in(planted), newer);
  EXPECT_EQ(text_in(scratch.path / "notes.json"), "mine");
}

TEST_F(Store, ADirectoryThatCannotBeMadeCostsOneWarning) {
  std::ofstream(planted) << "a file";
  EXPECT_EQ(warnings_of_a_run(planted), 1);
  EXPECT_EQ(warnings_of_a_run(planted / "below"), 1);
}

TEST_F(Store, AWriteThatFailsHalfWayLosesNothingAndLeavesNothing) {
  ASSERT_EQ(open().save(one_time("old")), std::nullopt);
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit tight{40, limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const std::optional<std::string> trouble = open().save(one_time("new"));
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(trouble.value_or(""), HasSubstr("cannot be stored in " + scratch.path.string()));
  EXPECT_TRUE(open().load() == one_time("old"));
  EXPECT_EQ(files(), 1);
}

TEST_F(Store, WritersThatRaceLoseNothingAndTheNextLeavesOneFile) {
  constexpr std::size_t writers = 8, rounds = 20;
  {
    std::vector<std::jthread> threads;
    for (std::size_t writer = 0; writer != writers; ++writer) {
      threads.emplace_back([&, writer] {
        for (std::size_t round = 0; round != rounds; ++round) {
          EXPECT_EQ(open().save(one_time(std::to_string(writer * rounds + round))), std::nullopt);
        }
      });
    }
  }
  EXPECT_EQ(open().load().times.size(), writers * rounds);
  ASSERT_EQ(open().save({}), std::nullopt);
  EXPECT_EQ(files(), 1);
}

TEST_F(Store, ARunDoesNotUndoWhatAnotherMeasuredMeanwhile) {
  test_bed(4, {gpu()}, {.model_directory = scratch.path}).teach("step", 1s, 1ms);
  {
    test_bed longer(4, {gpu()}, {.model_directory = scratch.path});
    EXPECT_EQ(longer.repeat(10, "step", 1s, 1ms), 0);
    test_bed(4, {gpu()}, {.model_directory = scratch.path}).teach("step", 500ms, 1ms);
  }
  EXPECT_EQ(test_bed(4, {gpu()}, {.model_directory = scratch.path}).places.expected_time("step", host, 0),
            500ms);
}

TEST_F(Store, AFigureFromAClockThatRunsAheadIsStillReplaced) {
  records future;
  future.times[{"step", "cpu:core", {}}] = {2 * detail::stamp_after(0), 9e6, 0};
  ASSERT_EQ(open().save(future), std::nullopt);
  EXPECT_EQ(warnings_of_a_run(scratch.path), 0);
  EXPECT_EQ((open().load().times[{"step", "cpu:core", {}}].ns), 2e6);
}

TEST_F(Store, KeepsTheNewestRecordsWithinItsLimitsHoweverLongTheyAre) {
  const std::string longest(250, '%');
  const std::vector<std::uint64_t> sizes(detail::most_sizes, ~std::uint64_t{0});
  records many;
  for (std::size_t i = 0; i != model_store::most_times + 100; ++i) {
    const std::string name = longest + std::to_string(i);
    many.times[{name, longest, sizes}] = {i, 1.0 / 3, 1.0 / 3};
    many.energies[{name, longest, sizes[0]}] = {i, 1.0 / 3};
    many.links[{name, longest}] = {i, 1.0 / 3, 1.0 / 3};
  }
  ASSERT_EQ(open().save(many), std::nullopt);
  const records kept = open().load();
  EXPECT_EQ(kept.times.size(), model_store::most_times);
  EXPECT_EQ(kept.energies.size(), model_store::most_energies);
  EXPECT_EQ(kept.links.size(), model_store::most_links);
  EXPECT_TRUE(std::ranges::all_of(kept.times, [](const auto& each) { return each.second.updated >= 100; }));
}

TEST_F(Store, RemovesOnlyDraftsThatWereAbandonedLongAgo) {
  const fs::path old = scratch.path / sidus_name(1, ".draft");
  const fs::path recent = scratch.path / sidus_name(2, ".draft");
  for (const fs::path& draft : {old, recent}) std::ofstream(draft) << "{";
  fs::last_write_time(old, fs::file_time_type::clock::now() - 48h);
  EXPECT_EQ(warnings_of_a_run(scratch.path), 0);
  EXPECT_FALSE(fs::exists(old));
  EXPECT_TRUE(fs::exists(recent));
}

TEST_F(Store, LivesInTheUsersCacheByDefault) {
  const scoped_variable home("HOME", "/home/someone");
  {
    const scoped_variable cache("XDG_CACHE_HOME", "/fast");
    EXPECT_EQ(model_store({}).directory(), "/fast/sidus");
  }
  const scoped_variable cache("XDG_CACHE_HOME", "");
  EXPECT_EQ(model_store({}).directory(), "/home/someone/.cache/sidus");
  const scoped_variable no_home("HOME", nullptr);
  EXPECT_THAT(model_store({}).save({}).value_or(""), HasSubstr("SIDUS_MODEL_DIRECTORY"));
}

}  // namespace
}  // namespace sidus::test
