#include "placement/estimate.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace sidus::detail {
namespace {

/// More than overlap with other streams usually adds.
constexpr double outlier_factor = 5;

constexpr std::size_t least_sizes = 3;
constexpr std::size_t neighbours = 5;
// In octaves.
constexpr double least_spacing = 0.25;
constexpr double least_reach = 0.5;
constexpr double most_reach = 6;
constexpr double steepest_slope = 3;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

bool estimate::learn(double sample) {
  const bool young = std::exchange(reopened_, false) || samples_ < 3;
  if (!known()) {
    value_ = std::min(sample, bound_);
  } else if (young && sample < value_) {
    value_ = sample;  // Noise only ever lengthens a run.
  } else if (sample > outlier_factor * value_ || value_ > outlier_factor * sample) {
    const bool high = sample > value_;
    if (high != (nearest_outlier_ > value_)) outliers_ = 0;
    if (outliers_++ == 0 || high == (sample < nearest_outlier_)) nearest_outlier_ = sample;
    if (outliers_ < (samples_ == 0 ? 2 : 4)) return false;
    value_ = samples_ == 0 ? std::min(nearest_outlier_, bound_) : nearest_outlier_;
  } else {
    value_ += (sample - value_) / std::min(samples_ + 1, memory_samples);
  }
  outliers_ = 0;
  if (samples_ < memory_samples) ++samples_;
  return true;
}

bool estimate::learn_bound(double sample) {
  bound_ = std::min(bound_, sample);
  return sample <= 1.25 * value_ && learn(sample);
}

// The line is Theil and Sen's, through logarithms: it takes medians, so one bad figure does not tilt it.
std::optional<double> regress(std::span<const sized_figure> known, double bytes) {
  struct point {
    /// Octaves from the wanted size.
    double x;
    double y;
  };
  std::vector<point> points;
  points.reserve(known.size());
  for (const auto& [size, value] : known) {
    points.push_back({std::log2((size + 1) / (bytes + 1)),
                      std::log2(std::max(value, std::numeric_limits<double>::min()))});
  }
  std::ranges::sort(points, {}, &point::x);
  points.erase(std::ranges::unique(points, {}, &point::x).begin(), points.end());
  if (points.size() < least_sizes) return std::nullopt;
  const double reach = std::clamp(2 * (points.back().x - points.front().x), least_reach, most_reach);
  if (points.front().x > reach || points.back().x < -reach) return std::nullopt;

  // Sizes that are nearly equal would make a slope out of noise.
  std::ranges::sort(points, {}, [](const point& each) { return std::abs(each.x); });
  std::vector<point> nearest;
  std::vector<double> slopes;
  for (const point& next : points) {
    const auto too_close = [&](const point& taken) { return std::abs(taken.x - next.x) < least_spacing; };
    if (std::ranges::any_of(nearest, too_close)) continue;
    for (const point& taken : nearest) slopes.push_back((next.y - taken.y) / (next.x - taken.x));
    nearest.push_back(next);
    if (nearest.size() == neighbours) break;
  }
  const double slope = slopes.empty() ? 1 : std::clamp(median(slopes), 0.0, steepest_slope);
  std::vector<double> intercepts;
  intercepts.reserve(nearest.size());
  for (const point& each : nearest) intercepts.push_back(each.y - slope * each.x);
  return std::exp2(median(intercepts));
}

}  // namespace sidus::detail
