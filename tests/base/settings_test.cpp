#include "base/settings.hpp"

#include <fstream>
#include <sstream>

#include "support/helpers.hpp"

namespace sidus::test {
namespace {

using detail::with_environment;

TEST(Settings, TheEnvironmentFillsOnlyEmptyFields) {
  const scoped_variable workers("SIDUS_CPU_WORKERS", " 7 ");
  const scoped_variable streams("SIDUS_DEVICE_STREAMS", "2");
  const settings found = with_environment({.device_streams = 5});
  EXPECT_EQ(found.cpu_workers, 7);
  EXPECT_EQ(found.device_streams, 5);
}

TEST(Settings, StarpuNamesCountUnlessOursIsSet) {
  const scoped_variable none("SIDUS_CPU_WORKERS", nullptr);
  const scoped_variable theirs("STARPU_NCPU", "3");
  EXPECT_EQ(with_environment({}).cpu_workers, 3);
  const scoped_variable automatic("STARPU_NCPU", "-1");
  EXPECT_EQ(with_environment({}).cpu_workers, std::nullopt);
  const scoped_variable ours("SIDUS_CPU_WORKERS", "5");
  EXPECT_EQ(with_environment({}).cpu_workers, 5);
}

TEST(Settings, SwitchesTakeOrdinarySpellings) {
  for (const auto& [text, meaning] :
       {std::pair{"ON", true}, {"Yes", true}, {"1", true}, {" off", false}, {"FALSE", false}}) {
    const scoped_variable bind("SIDUS_BIND_WORKERS", text);
    EXPECT_EQ(with_environment({}).bind_workers, meaning) << text;
  }
}

TEST(Settings, ABadValueIsNamedWithWhatIsAccepted) {
  EXPECT_THAT([] { return with_environment({.device_streams = 0}); },
              throws("settings::device_streams", "1 to 16"));
  for (const char* text : {"four", "4x", "-2", "99999999999"}) {
    const scoped_variable workers("SIDUS_CPU_WORKERS", text);
    EXPECT_THAT([] { return with_environment({}); }, throws("SIDUS_CPU_WORKERS", text, "whole number"));
  }
  const scoped_variable bind("SIDUS_BIND_WORKERS", "maybe");
  EXPECT_THAT([] { return with_environment({}); }, throws("SIDUS_BIND_WORKERS", "maybe", "on or off"));
}

TEST(Settings, SizesTakeUnitsAndStarpusCountInMebibytes) {
  const scoped_variable host("STARPU_LIMIT_CPU_MEM", "3");
  const scoped_variable devices("SIDUS_CUDA_MEMORY", "4096, 1.5GiB,2 m");
  const settings found = with_environment({});
  EXPECT_EQ(found.host_memory, 3U << 20);
  EXPECT_EQ(found.cuda_memory, (std::vector<std::size_t>{4096, 3U << 29, 2U << 20}));
  for (const char* text : {"-1", "lots", "5 apples", "1e30", "nan", "1G,"}) {
    const scoped_variable bad("SIDUS_OPENCL_MEMORY", text);
    EXPECT_THAT([] { return with_environment({}); }, throws("SIDUS_OPENCL_MEMORY", text, "512M"));
  }
  EXPECT_THAT([] { return with_environment({.energy_weight = -1}); },
              throws("settings::energy_weight", "0 or more"));
}

TEST(Settings, WordsTakeAnyCaseAndOthersAreRefused) {
  const scoped_variable action("SIDUS_ON_STALL", " Abort ");
  EXPECT_EQ(with_environment({}).on_stall, "abort");
  EXPECT_THAT([] { return with_environment({.on_stall = "panic"}); },
              throws("settings::on_stall", "panic", "wait or abort"));
}

TEST(Settings, EverySettingButAPathRefusesNonsense) {
  for (const detail::setting& entry : detail::setting_table()) {
    if (std::holds_alternative<detail::field_of<std::string>>(entry.member) && entry.words.empty()) continue;
    const scoped_variable bad(entry.variables[0], "-7 dwarves");
    EXPECT_THAT([] { return with_environment({}); }, throws(entry.variables[0], "-7 dwarves", "must be"));
  }
}

TEST(Settings, AnUnknownVariableIsNamedWithTheNearestAndAllThatExist) {
  using testing::AllOf, testing::Contains, testing::HasSubstr, testing::Not, testing::StartsWith;
  const scoped_variable near("SIDUS_CPU_WORKER", "1");
  const scoped_variable far("SIDUS_GO_MUCH_FASTER", "1");
  const scoped_variable right("SIDUS_PREFETCH", "on");
  const std::vector<std::string> messages = detail::unknown_variables();
  EXPECT_THAT(messages,
              Contains(AllOf(StartsWith("SIDUS_CPU_WORKER "), HasSubstr("mean SIDUS_CPU_WORKERS?"))));
  EXPECT_THAT(messages, Contains(AllOf(StartsWith("SIDUS_GO_MUCH_FASTER "), Not(HasSubstr("mean")),
                                       HasSubstr("SIDUS_HOST_MEMORY"))));
  EXPECT_THAT(messages, Not(Contains(StartsWith("SIDUS_PREFETCH"))));
}

TEST(Settings, TheManualNamesEverySetting) {
  std::ostringstream manual;
  manual << std::ifstream(SOURCE_ROOT "/docs/settings.md").rdbuf();
  for (const detail::setting& entry : detail::setting_table()) {
    EXPECT_THAT(manual.str(), testing::HasSubstr(std::string(entry.field)));
    for (const char* variable : entry.variables) {
      EXPECT_TRUE(variable == nullptr || manual.str().find(variable) != std::string::npos) << variable;
    }
  }
}

}  // namespace
}  // namespace sidus::test
