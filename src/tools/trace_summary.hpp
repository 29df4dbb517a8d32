#pragma once

// What `sidus report` prints.

#include "tools/trace/analysis.hpp"
#include "tools/trace/catalogue.hpp"

namespace sidus::detail::traces {

void print_summary(const traced_run& run, const analysis& found);
void print_runs(const catalogue& trace, bool as_json);

}  // namespace sidus::detail::traces
