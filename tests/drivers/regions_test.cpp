// Copies of strided regions, made straight through each driver.

#include <gtest/gtest.h>

#include <numeric>
#include <span>
#include <vector>

#include "runtime/discovery.hpp"
#include "support/simulated_device.hpp"

namespace sidus::test {
namespace {

/// Two buffers on a device, and what they should hold. The parameter is the kind, and the CPU's stands for
/// the simulated device.
class Regions : public testing::TestWithParam<processor> {
 protected:
  using image = std::vector<unsigned char>;
  static constexpr std::size_t bytes = 251;
  static constexpr std::size_t row_bytes = 7;
  static constexpr std::size_t rows = 5;

  void SetUp() override {
    if (GetParam() == processor::cpu) {
      device = simulate_device(world);
    } else {
      detail::hardware found =
          detail::find_hardware({.cuda_devices = GetParam() == processor::cuda ? 1 : 0,
                                 .opencl_devices = GetParam() == processor::opencl ? 1 : 0,
                                 .opencl_on_cpus = true},
                                {}, {});
      if (found.accelerators.empty()) GTEST_SKIP() << found.reasons[static_cast<std::size_t>(GetParam())];
      device = std::move(found.accelerators.front());
    }
    device->start();
    queue = device->open_stream();
    std::iota(in_first.begin(), in_first.end(), static_cast<unsigned char>(1));
    first = buffer_with(in_first);
    second = buffer_with(in_second);
  }

  void TearDown() override {
    if (!device) return;
    for (const auto& [buffer, expected] : {std::pair(first, in_first), std::pair(second, in_second)}) {
      image found(bytes);
      queue->download({buffer, 0, start_of(found), bytes, 1, bytes});
      queue->drain();
      EXPECT_EQ(found, expected);
      device->free(buffer);
    }
  }

  static std::byte* start_of(image& memory) { return std::as_writable_bytes(std::span(memory)).data(); }

  static void copy_on_host(image& to, std::size_t to_offset, std::size_t to_pitch, const image& from,
                           std::size_t from_offset, std::size_t from_pitch) {
    for (std::size_t row = 0; row != rows; ++row) {
      for (std::size_t at = 0; at != row_bytes; ++at)
        to.at(to_offset + row * to_pitch + at) = from.at(from_offset + row * from_pitch + at);
    }
  }

  void* buffer_with(image& value) {
    void* buffer = device->allocate(bytes);
    queue->upload({buffer, 0, start_of(value), bytes, 1, bytes});
    queue->drain();
    return buffer;
  }

  simulation world;
  std::unique_ptr<detail::accelerator> device;
  std::unique_ptr<detail::stream> queue;
  image in_first = image(bytes);
  image in_second = image(bytes);
  void* first = nullptr;
  void* second = nullptr;
};

TEST_P(Regions, AnUploadHasAPitchOnEachSide) {
  queue->upload({second, 31, start_of(in_first) + 3, row_bytes, rows, 9, 17});
  copy_on_host(in_second, 31, 17, in_first, 3, 9);
}

TEST_P(Regions, ADownloadHasAPitchOnEachSide) {
  image found(bytes);
  image expected(bytes);
  queue->download({first, 31, start_of(found) + 3, row_bytes, rows, 9, 17});
  queue->drain();
  copy_on_host(expected, 3, 9, in_first, 31, 17);
  EXPECT_EQ(found, expected);
}

TEST_P(Regions, ACopyBetweenBuffersMayEndAtTheLastByte) {
  constexpr std::size_t offset = bytes - (rows - 1) * 17 - row_bytes;
  queue->copy_on_device({{second, offset, 17}, {first, 10, 9}, row_bytes, rows});
  copy_on_host(in_second, offset, 17, in_first, 10, 9);
}

TEST_P(Regions, ACopyBetweenBuffersMayHaveRowsThatCrossAMultipleOfThePitch) {
  queue->copy_on_device({{second, 31, 17}, {first, 12, 9}, row_bytes, rows});
  copy_on_host(in_second, 31, 17, in_first, 12, 9);
}

TEST_P(Regions, AnUploadMayEndAtTheLastByte) {
  constexpr std::size_t offset = bytes - (rows - 1) * 17 - row_bytes;
  queue->upload({second, offset, start_of(in_first) + 3, row_bytes, rows, 9, 17});
  copy_on_host(in_second, offset, 17, in_first, 3, 9);
}

TEST_P(Regions, ACopyWithinABufferMayInterleaveItsRows) {
  queue->copy_on_device({{first, 10, 40}, {first, 0, 20}, row_bytes, rows});
  copy_on_host(in_first, 10, 40, in_first, 0, 20);
}

INSTANTIATE_TEST_SUITE_P(Drivers, Regions,
                         testing::Values(processor::cpu, processor::cuda, processor::opencl));

}  // namespace
}  // namespace sidus::test
