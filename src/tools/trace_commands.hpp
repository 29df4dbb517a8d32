#pragma once

namespace CLI {
class App;
}

namespace sidus::detail {

/// Adds `report`, `graph` and `export`. They look at `as_json` when they run.
void add_trace_commands(CLI::App& app, const bool& as_json);

}  // namespace sidus::detail
