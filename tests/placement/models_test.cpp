// <sidus/models.hpp> and calibration, on a whole runtime.

#include <sidus/models.hpp>

#include <cmath>
#include <fstream>

#include "placement/test_bed.hpp"
#include "support/helpers.hpp"
#include "support/simulated_device.hpp"
#include "tools/calibrate.hpp"

namespace sidus::test {
namespace {

using testing::HasSubstr;

class Models : public testing::Test {
 protected:
  [[nodiscard]] settings storing(bool on = true) const {
    settings wanted = cpus(2);
    wanted.store_models = on;
    wanted.model_directory = store.path;
    return wanted;
  }
  static void run_on_device(runtime& rt, const std::string& name, nanoseconds length) {
    const auto x = rt.vector<std::byte>("x", 1000);
    for (int i = 0; i != 10; ++i) {
      rt.submit(name, write(x), write(x), on_cuda([length](cuda_queue& queue, auto... /*same*/) {
                  static_cast<simulated_queue&>(queue).charge(length);
                }));
    }
    rt.wait();
  }
  static std::string calibrated(runtime& rt) {
    testing::internal::CaptureStdout();
    try {
      detail::calibrate(rt, stdout);
    } catch (const error& failure) {
      std::printf("threw: %s", failure.what());
    }
    return testing::internal::GetCapturedStdout();
  }

  scratch_directory store;
  simulation world;
};

TEST_F(Models, TellWhatThisRunAndEarlierOnesHaveLearnedEvenOfALongName) {
  const std::string name(300, '\xFF');
  {
    const auto rt = simulate(world, storing());
    models known(*rt);
    EXPECT_EQ(known.expected_time(name, processor::cuda, 1000), std::nullopt);
    run_on_device(*rt, name, 1h);
    known.record_energy(name, processor::cuda, 1000, 5);
    EXPECT_EQ(known.expected_time(name, processor::cuda, 1000), 1h);
  }
  const auto rt = simulate(world, storing());
  EXPECT_EQ(models(*rt).expected_time(name, processor::cuda, 1000), 1h);
  EXPECT_EQ(models(*rt).expected_energy(name, processor::cuda, 1000), 5);
  EXPECT_EQ(models(*rt).expected_time(name, processor::cpu, 1000), std::nullopt);
}

TEST_F(Models, AverageEnergiesAndPredictThemForNewSizes) {
  runtime rt(storing(false));
  models known(rt);
  for (const double joules : {0.0, 2.0}) known.record_energy("blur", processor::cpu, 1000, joules);
  EXPECT_EQ(known.expected_energy("blur", processor::cpu, 1000), 1);
  EXPECT_EQ(known.expected_energy("blur", processor::cpu, 3000), std::nullopt);
  known.record_energy("blur", processor::cpu, 2000, 4);
  known.record_energy("blur", processor::cpu, 4000, 16);
  EXPECT_NEAR(known.expected_energy("blur", processor::cpu, 3000).value_or(0), 9, 0.1);
  known.record_energy("blur", processor::cuda, 1000, 1);
  EXPECT_EQ(known.expected_energy("blur", processor::cuda, 1000), std::nullopt);
}

TEST_F(Models, RefuseBadInputAndARuntimeThatHasEnded) {
  auto rt = simulate(world, storing(false));
  models known(*rt);
  for (const double joules : {-1.0, std::nan(""), HUGE_VAL}) {
    EXPECT_THAT([&] { known.record_energy("blur", processor::cpu, 8, joules); },
                throws("models_test.cpp", "\"blur\"", "joules"));
  }
  EXPECT_EQ(known.expected_energy("blur", processor::cpu, 8), std::nullopt);
  for (const models::memory absent :
       {models::memory{processor::cuda, 1}, {processor::cuda, -1}, {processor::opencl}}) {
    EXPECT_THAT([&] { return known.link({processor::cpu}, absent); }, throws("there is no memory"));
  }
  const auto survivor = rt->value<int>("survivor");
  rt.reset();
  EXPECT_THAT([&] { return known.expected_time("blur", processor::cpu, 8); }, throws("has ended"));
}

TEST_F(Models, TheStoreIsUntouchedByARunOnCpusAloneOrWhenItIsSwitchedOff) {
  std::ofstream(store.path / "models-damaged.json") << "{";
  testing::internal::CaptureStderr();
  runtime(storing()).submit("plain", [] {});
  run_on_device(*simulate(world, storing(false)), "blur", 1ms);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(std::filesystem::directory_iterator(store.path)->path().filename(), "models-damaged.json");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(store.path), {}), 1);
}

TEST_F(Models, CalibrationFitsASmallDeviceAndStoresBothDirections) {
  world.memories = {4 * mib};
  world.capacity = 4 * mib;
  EXPECT_THAT(calibrated(*simulate(world, storing())),
              testing::AllOf(HasSubstr("[2/2] simulated device 0 -> host"), HasSubstr("GB/s"),
                             testing::EndsWith("Stored in " + store.path.string() + "\n")));
  EXPECT_GT(world.uploads, 0);
  EXPECT_GT(world.downloads, 0);
  const auto rt = simulate(world, storing());
  EXPECT_TRUE(models(*rt).link({processor::cpu}, {processor::cuda}));
  EXPECT_TRUE(models(*rt).link({processor::cuda}, {processor::cpu}));
}

TEST_F(Models, CalibrationMeasuresTheLinksBetweenDevicesToo) {
  world.devices = 2;
  world.memories = {4 * mib, 4 * mib};
  const auto rt = simulate(world, storing());
  EXPECT_THAT(calibrated(*rt), testing::AllOf(HasSubstr("[6/6] simulated device 1 -> simulated device 0"),
                                              testing::Not(HasSubstr("failed"))));
  EXPECT_TRUE(models(*rt).link({processor::cuda, 1}, {processor::cuda, 0}));
}

TEST_F(Models, CalibrationSaysWhatStopsIt) {
  world.memories = {4 * mib};
  runtime alone(storing());
  EXPECT_THAT(calibrated(alone), testing::AllOf(HasSubstr("no device"), HasSubstr("cuda_devices is 0")));
  EXPECT_THAT(calibrated(*simulate(world, storing(false))), HasSubstr("threw: models are not stored"));

  settings blocked = storing();
  blocked.model_directory = store.path / "file" / "below";
  std::ofstream(store.path / "file") << "in the way";
  EXPECT_THAT(calibrated(*simulate(world, blocked)), HasSubstr("threw: models cannot be stored in"));

  world.capacity = 0;
  EXPECT_THAT(calibrated(*simulate(world, storing())), HasSubstr("threw: 2 of the 2 links could not"));
}

}  // namespace
}  // namespace sidus::test
