#pragma once

// The work that has been sent to one place and has not ended, and so how long a new task would wait there.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "base/sync.hpp"

namespace sidus::detail {

class data;

using time_source = std::function<clock::time_point()>;

class backlog {
 public:
  /// What one task adds.
  struct entry {
    double run_ns = 0;
    double copy_ns = 0;
    /// Its priority, or a near one when there are too many.
    int level = 0;
  };

  /// `streams` is 0 for the CPUs.
  explicit backlog(int streams) : streams_(streams), pace_(streams == 0 ? 1 : 1.0 / streams) {}

  [[nodiscard]] entry add(int priority, double run_ns, double copy_ns);
  void remove(const entry& ended, const time_source& now);

  /// Only work that is as urgent, or has been issued, comes first. `workers` may run the task.
  [[nodiscard]] double wait_ns(int priority, int workers) const;
  /// The most that the work in a device's streams should still take.
  [[nodiscard]] double issued_ns() const;
  /// The real time that passes for each unit of measured time. Streams that overlap lengthen each other's
  /// measurements, so on a device it may be as low as one over their number.
  [[nodiscard]] double pace() const { return pace_; }
  [[nodiscard]] std::size_t tasks() const { return all_.tasks; }

  // A value that a queued task will fetch costs later tasks nothing. Only recent ones are remembered.
  [[nodiscard]] bool expects(const data& value) const { return expected_[slot_of(value)] == &value; }
  void expect(const data& value) { expected_[slot_of(value)] = &value; }
  void forget(const data& value) {
    if (expects(value)) expected_[slot_of(value)] = nullptr;
  }

 private:
  struct band {
    int level = 0;
    std::uint32_t tasks = 0;
    double run_ns = 0;
    double copy_ns = 0;
  };

  [[nodiscard]] static std::size_t slot_of(const data& value) {
    return reinterpret_cast<std::uintptr_t>(&value) * 0x9E3779B97F4A7C15U >> 56;
  }
  [[nodiscard]] std::vector<band>::iterator band_from(int level);
  void measure_pace(double run_ns, const time_source& now);

  int streams_;
  /// The most urgent first.
  std::vector<band> bands_;
  band all_;

  double pace_;
  /// Since `lap_began_`, during which the place was never empty. Negative between laps.
  int lap_tasks_ = -1;
  double lap_run_ns_ = 0;
  clock::time_point lap_began_;

  std::array<const data*, 256> expected_{};
};

}  // namespace sidus::detail
