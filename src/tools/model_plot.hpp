#pragma once

// A task's time against the size of its data, on logarithmic axes, with what Sidus would predict in between.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "placement/estimate.hpp"

namespace sidus::detail {

/// For each product, its positive times in nanoseconds, by ascending size. Nothing in it is empty.
using plot_series = std::map<std::string, std::vector<sized_figure>>;

[[nodiscard]] std::string plot_as_text(std::string_view task, const plot_series& series);
[[nodiscard]] std::string plot_as_svg(std::string_view task, const plot_series& series);

}  // namespace sidus::detail
