#pragma once

// A real `placement` with no engine around it: the test makes the tasks, moves the values and sets the clock.

#include <chrono>
#include <cstddef>
#include <deque>
#include <filesystem>
#include <string_view>
#include <vector>

#include <sidus/sidus.hpp>

#include "placement/placement.hpp"

namespace sidus::test {

using namespace std::chrono_literals;
using detail::memory_id;
using detail::mode;
using detail::node;
using std::chrono::nanoseconds;

inline constexpr std::size_t kib = 1024, mib = 1024 * kib;
inline constexpr memory_id host = memory_id::host, device{1}, second_device{2};
/// Sets of places.
inline constexpr std::uint32_t cpus_only = 1, device_only = 2, anywhere = ~0U;

/// Removed with its contents at the end of the scope.
class scratch_directory {
 public:
  scratch_directory();
  ~scratch_directory();
  scratch_directory(const scratch_directory&) = delete;
  scratch_directory& operator=(const scratch_directory&) = delete;

  std::filesystem::path path;
};

[[nodiscard]] detail::device_info gpu(const char* product = "big");

class test_bed {
 public:
  /// Stores no models unless `wanted` names a directory for them.
  explicit test_bed(int cpu_workers = 4, const std::vector<detail::device_info>& devices = {gpu()},
                    settings wanted = {});
  ~test_bed();
  test_bed(const test_bed&) = delete;
  test_bed& operator=(const test_bed&) = delete;

  /// It takes no memory.
  detail::data& value(std::size_t bytes, memory_id holder = host);
  node& task(std::string_view name, const std::vector<detail::use>& uses = {}, int priority = 0);
  /// Moves the task's values as running in its place would.
  static void move_values(node& task);

  /// Places a task and ends it, after the time for its place. Returns that place.
  memory_id run(node& task, nanoseconds on_cpu, nanoseconds on_device);
  /// Runs such tasks one after another. Returns how many went to the CPUs.
  int repeat(int count, std::string_view name, nanoseconds on_cpu, nanoseconds on_device,
             const std::vector<detail::use>& uses = {});
  /// Runs such tasks on the CPUs and on the first device until both times are well known.
  void teach(std::string_view name, nanoseconds on_cpu, nanoseconds on_device,
             const std::vector<detail::use>& uses = {});

  /// What `options_of` answers.
  std::uint32_t allowed = anywhere;
  int allowed_workers;
  nanoseconds now{};
  detail::placement places;

 private:
  struct alignas(detail::cache_line) line {
    std::byte bytes[detail::cache_line];
  };

  runtime owner_;
  std::vector<handle<std::byte>> values_;
  std::deque<std::vector<line>> blocks_;
};

}  // namespace sidus::test
