#include "tools/model_plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tools/terminal.hpp"

namespace sidus::detail {
namespace {

/// From one power of `base` to another. Figures below 1 count as 1.
class log_axis {
 public:
  log_axis(const plot_series& series, double sized_figure::*figure, double base, int most_steps)
      : base_(base) {
    double least = std::numeric_limits<double>::max();
    double most = 0;
    for (const auto& [product, points] : series) {
      for (const sized_figure& point : points) {
        least = std::min(least, power_of(point.*figure));
        most = std::max(most, power_of(point.*figure));
      }
    }
    first_ = std::floor(least);
    const double powers = std::max(1.0, std::ceil(most) - first_);
    stride_ = std::ceil(powers / most_steps);
    steps_ = static_cast<int>(std::ceil(powers / stride_));
  }

  /// The intervals between ticks.
  [[nodiscard]] int steps() const { return steps_; }
  [[nodiscard]] double tick(int step) const { return std::pow(base_, first_ + stride_ * step); }
  /// From 0 to 1.
  [[nodiscard]] double position(double figure) const {
    return std::clamp((power_of(figure) - first_) / (stride_ * steps_), 0.0, 1.0);
  }

 private:
  [[nodiscard]] double power_of(double figure) const {
    return std::log2(std::max(figure, 1.0)) / std::log2(base_);
  }

  double base_;
  double first_ = 0;
  double stride_ = 1;
  int steps_ = 1;
};

/// Between the least and the largest size. Empty if too few are known.
std::vector<sized_figure> predicted_curve(const std::vector<sized_figure>& points) {
  constexpr int pieces = 128;
  const double least = std::max(points.front().bytes, 1.0);
  std::vector<sized_figure> curve;
  for (int piece = 0; piece <= pieces; ++piece) {
    const double bytes = least * std::pow(points.back().bytes / least, static_cast<double>(piece) / pieces);
    if (const auto ns = regress(points, bytes)) curve.push_back({bytes, *ns});
  }
  return curve;
}

std::string svg_text(std::string_view name) {
  std::string text;
  for (const char letter : terminal::printable(name)) {
    text += letter == '<' || letter == '>' || letter == '&' ? fmt::format("&#{};", int{letter})
                                                            : std::string(1, letter);
  }
  return text;
}

}  // namespace

std::string plot_as_text(std::string_view task, const plot_series& series) {
  constexpr std::string_view marks = "o+x*#@%=";
  const log_axis across(series, &sized_figure::bytes, 2, 6);
  const log_axis up(series, &sized_figure::value, 10, 6);
  const int step_columns = 60 / across.steps();
  const int step_rows = 18 / up.steps();
  const int last_column = step_columns * across.steps();
  const int last_row = step_rows * up.steps();
  std::vector<std::string> grid(last_row + 1, std::string(last_column + 1, ' '));
  const auto cell = [&](const sized_figure& point) -> char& {
    return grid[std::lround(up.position(point.value) * last_row)]
               [std::lround(across.position(point.bytes) * last_column)];
  };

  std::string legend;
  for (const auto& [product, points] : series) {
    for (const sized_figure& point : predicted_curve(points)) {
      cell(point) = '.';
      legend = fmt::format("{:10}. predicted\n", "");
    }
  }
  for (std::size_t index = 0; const auto& [product, points] : series) {
    const char mark = marks[index++ % marks.size()];
    for (const sized_figure& point : points) cell(point) = mark;
    legend += fmt::format("{:10}{} {}\n", "", mark, terminal::printable(product));
  }

  std::string text = fmt::format("{}: time against the size of its data\n\n", terminal::printable(task));
  for (int row = last_row; row >= 0; --row) {
    const bool ticked = row % step_rows == 0;
    text += fmt::format("{:>8} {}{}\n", ticked ? terminal::time_text(up.tick(row / step_rows)) : "",
                        ticked ? '+' : '|', grid[row].substr(0, grid[row].find_last_not_of(' ') + 1));
  }
  std::string rule;
  std::string labels;
  for (int step = 0; step != across.steps(); ++step) {
    rule += fmt::format("{:-<{}}", '+', step_columns);
    labels += fmt::format("{:{}}", terminal::size_text(across.tick(step)), step_columns);
  }
  return text + fmt::format("{0:10}{1}+\n{0:10}{2}{3}\n\n{4}", "", rule, labels,
                            terminal::size_text(across.tick(across.steps())), legend);
}

std::string plot_as_svg(std::string_view task, const plot_series& series) {
  constexpr const char* colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                     "#e69f00", "#56b4e9", "#000"};
  constexpr double left = 70, right = 680, top = 50, bottom = 390, line_height = 20;
  const log_axis across(series, &sized_figure::bytes, 2, 8);
  const log_axis up(series, &sized_figure::value, 10, 8);
  const auto x = [&](double bytes) { return std::lerp(left, right, across.position(bytes)); };
  const auto y = [&](double ns) { return std::lerp(bottom, top, up.position(ns)); };

  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{}" font-family="sans-serif" font-size="13">)"
      R"(<rect width="100%" height="100%" fill="#fff"/>)"
      R"(<text x="{}" y="28" font-size="16">{}: time against the size of its data</text>)",
      bottom + line_height * static_cast<double>(series.size() + 3), left, svg_text(task));
  for (int step = 0; step <= across.steps(); ++step) {
    svg += fmt::format(R"(<path d="M{0:.1f} {1}V{2}" stroke="#ddd"/>)"
                       R"(<text x="{0:.1f}" y="{3}" text-anchor="middle">{4}</text>)",
                       x(across.tick(step)), top, bottom, bottom + line_height,
                       terminal::size_text(across.tick(step)));
  }
  for (int step = 0; step <= up.steps(); ++step) {
    svg += fmt::format(R"(<path d="M{1} {0:.1f}H{2}" stroke="#ddd"/>)"
                       R"(<text x="{1}" y="{0:.1f}" dx="-8" dy="4" text-anchor="end">{3}</text>)",
                       y(up.tick(step)), left, right, terminal::time_text(up.tick(step)));
  }
  for (std::size_t index = 0; const auto& [product, points] : series) {
    const char* colour = colours[index % std::size(colours)];
    svg += fmt::format(R"(<g fill="{0}"><polyline fill="none" stroke="{0}" stroke-dasharray="4 3" points=")",
                       colour);
    for (const sized_figure& point : predicted_curve(points))
      svg += fmt::format("{:.1f},{:.1f} ", x(point.bytes), y(point.value));
    svg += "\"/>\n";
    for (const sized_figure& point : points) {
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="4"><title>{}: {}</title></circle>)",
                         x(point.bytes), y(point.value), terminal::size_text(point.bytes),
                         terminal::time_text(point.value));
    }
    svg += fmt::format(R"(<text x="{}" y="{}">&#9679; {}</text></g>)", left,
                       bottom + line_height * (static_cast<double>(index++) + 2.5), svg_text(product));
  }
  return svg + "</svg>\n";
}

}  // namespace sidus::detail
