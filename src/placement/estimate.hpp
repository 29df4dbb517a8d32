#pragma once

// What repeated measurements of one quantity say, and what they say about sizes that were never measured.

#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include <sidus/detail/export.hpp>

namespace sidus::detail {

/// A running mean that ignores outliers, until they come in a row.
class estimate {
 public:
  [[nodiscard]] bool known() const { return value_ > 0; }
  [[nodiscard]] double value() const { return value_; }
  /// How many samples of this run it rests on, until it is mature.
  [[nodiscard]] int samples() const { return samples_; }
  [[nodiscard]] bool mature() const { return samples_ == memory_samples; }
  /// Whether the last sample was an outlier.
  [[nodiscard]] bool doubted() const { return outliers_ != 0; }

  /// Starts from an earlier run's figure, which samples soon replace.
  void assume(double stored) { value_ = stored; }
  /// The figure may be out of date, so a lower next sample replaces it.
  void reopen() { reopened_ = true; }

  /// The sample is positive. Both return whether it was believed.
  bool learn(double sample);
  /// For a first run, which may have loaded code or libraries: the truth is no more than this.
  bool learn_bound(double sample);

 private:
  static constexpr int memory_samples = 8;

  double value_ = 0;
  double bound_ = std::numeric_limits<double>::max();
  /// Of the outliers in a row, the nearest to the value.
  double nearest_outlier_ = 0;
  std::uint8_t samples_ = 0;
  std::uint8_t outliers_ = 0;
  bool reopened_ = false;
};

struct sized_figure {
  double bytes;
  double value;
};

/// The figure for a size, from a power law through the nearest sizes. Nothing unless three distinct sizes are
/// known and this one is within their reach.
[[nodiscard]] SIDUS_INTERNAL std::optional<double> regress(std::span<const sized_figure> known, double bytes);

}  // namespace sidus::detail
