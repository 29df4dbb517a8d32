#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <set>
#include <sstream>

#include <nlohmann/json.hpp>

#include "tools/trace/catalogue.hpp"
#include "tools/trace/outputs.hpp"

namespace sidus::test {

namespace traces = detail::traces;

class scratch_directory {
 public:
  scratch_directory() { EXPECT_NE(mkdtemp(path.data()), nullptr); }
  ~scratch_directory() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
  scratch_directory(const scratch_directory&) = delete;
  scratch_directory& operator=(const scratch_directory&) = delete;

  std::string path = testing::TempDir() + "sidus-trace-XXXXXX";
};

struct opened_run {
  explicit opened_run(traces::traced_run read) : run(std::move(read)), found(traces::analyse(run)) {}
  explicit opened_run(const std::string& path) : opened_run(latest_in(traces::catalogue(path))) {}

  [[nodiscard]] std::string graph(const traces::graph_options& options = {}) const {
    std::ostringstream out;
    traces::write_graph(run, found, options, out);
    return out.str();
  }

  /// "earlier -> later" for each edge between the program's tasks.
  [[nodiscard]] std::multiset<std::string> edges() const {
    const nlohmann::json nodes = nlohmann::json::parse(graph({.as_json = true}))["nodes"];
    std::multiset<std::string> all;
    for (const nlohmann::json& later : nodes) {
      for (const std::size_t earlier : later["after"])
        all.insert(nodes[earlier]["name"].get<std::string>() + " -> " + later["name"].get<std::string>());
    }
    return all;
  }

  /// Perfetto's events of one phase.
  [[nodiscard]] std::vector<nlohmann::json> events(const char* phase, bool with_edges = false) const {
    std::ostringstream out;
    traces::write_perfetto(run, found, with_edges, out);
    const nlohmann::json whole = nlohmann::json::parse(out.str());
    std::vector<nlohmann::json> chosen;
    for (const nlohmann::json& event : whole["traceEvents"]) {
      if (event["ph"] == phase) chosen.push_back(event);
    }
    return chosen;
  }

  [[nodiscard]] std::vector<std::string> caveats() const { return traces::caveats_of(run, found); }

  traces::traced_run run;
  traces::analysis found;

 private:
  static traces::traced_run latest_in(const traces::catalogue& trace) {
    EXPECT_THAT(trace.problems(), testing::IsEmpty());
    return trace.read(trace.choose({}));
  }
};

}  // namespace sidus::test
