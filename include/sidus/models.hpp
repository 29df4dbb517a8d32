#pragma once

// What a runtime knows of the time and the energy that tasks take, and of the links between its memories.

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <source_location>

#include <sidus/detail/export.hpp>
#include <sidus/label.hpp>
#include <sidus/runtime.hpp>
#include <sidus/settings.hpp>

namespace sidus {

/// A copy takes the latency, and then its bytes at this rate.
struct link_speed {
  std::chrono::nanoseconds latency;
  double bytes_per_second;
};

/// Refers to a runtime's performance models. It is cheap to copy, and any thread, body or callback may use
/// it. Once the runtime has ended, every call throws `error`.
///
/// `task` is a task's name, and `bytes` the total size of its handles, each counted once. Figures come from
/// this run or from stored ones, and for a new size from other sizes. If the devices of a kind differ, the
/// first that has a figure answers. There is none for a kind that the runtime has no device of.
class SIDUS_API models {
 public:
  /// The host's memory, `{processor::cpu}`, or that of a device of some kind, counted from 0.
  struct memory {
    processor kind;
    int index = 0;
  };

  explicit models(runtime& rt);

  /// Says what one such task used on one processor of that kind. The latest figures for a size are averaged.
  /// Throws `error` unless `joules` is from 0 to 1e18.
  void record_energy(const label& task, processor kind, std::size_t bytes, double joules);

  /// How long the body runs, without copies or waits.
  [[nodiscard]] std::optional<std::chrono::nanoseconds> expected_time(const label& task, processor kind,
                                                                      std::size_t bytes) const;
  /// In joules.
  [[nodiscard]] std::optional<double> expected_energy(const label& task, processor kind,
                                                      std::size_t bytes) const;

  /// Nothing until a copy has been timed in that direction. Throws `error` for a memory that does not exist.
  [[nodiscard]] std::optional<link_speed> link(
      memory from, memory to, std::source_location where = std::source_location::current()) const;

 private:
  std::weak_ptr<detail::engine> state_;
};

}  // namespace sidus
