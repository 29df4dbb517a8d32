// The task graph, for Graphviz or as JSON.

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "tools/trace/outputs.hpp"
#include "tools/trace/text.hpp"
#include "trace/amounts.hpp"

namespace sidus::detail::traces {
namespace {

/// A hidden node that joins more tasks than this is drawn as a point, since all of them would lead to each of
/// its successors.
constexpr std::size_t most_joined = 8;

struct drawn_node {
  item node;
  bool is_point;
  /// Positions among the drawn nodes.
  std::vector<item> earlier{};
};

std::vector<bool> choose_nodes(const traced_run& run, const graph_options& options) {
  std::vector<item> wanted;
  for (item node = 0; node != run.nodes.size(); ++node) {
    if (options.everything || run.site_of(run.nodes[node]).is_programs) wanted.push_back(node);
  }
  std::ranges::stable_sort(wanted, {}, [&](item node) { return run.nodes[node].submitted; });
  wanted.resize(std::min<std::uint64_t>(wanted.size(), options.first));
  std::vector<bool> chosen(run.nodes.size());
  for (const item node : wanted) chosen[node] = true;
  return chosen;
}

/// The chosen nodes by rank and in the order of submission, with the edges that run through hidden ones.
std::vector<drawn_node> nodes_to_draw(const traced_run& run, const graph_options& options) {
  const std::vector<bool> chosen = choose_nodes(run, options);
  std::vector<bool> matters = chosen;
  for (auto node = run.order.rbegin(); node != run.order.rend(); ++node) {
    if (!matters[*node]) continue;
    for (const traced_edge& edge : run.edges_into(*node)) matters[edge.earlier] = true;
  }

  std::vector<drawn_node> drawn;
  std::vector<std::vector<item>> stands_for(run.nodes.size());
  for (const item node : run.order) {
    if (!matters[node]) continue;
    std::vector<item>& sources = stands_for[node];
    for (const traced_edge& edge : run.edges_into(node))
      std::ranges::copy(stands_for[edge.earlier], std::back_inserter(sources));
    std::ranges::sort(sources);
    sources.erase(std::unique(sources.begin(), sources.end()), sources.end());
    if (chosen[node] || sources.size() > most_joined)
      drawn.push_back({node, !chosen[node], std::exchange(sources, {node})});
  }

  std::ranges::stable_sort(drawn, {}, [&](const drawn_node& each) {
    return std::pair(run.nodes[each.node].rank, run.nodes[each.node].submitted);
  });
  std::vector<item> position(run.nodes.size());
  for (item index = 0; index != drawn.size(); ++index) position[drawn[index].node] = index;
  for (drawn_node& each : drawn) {
    for (item& earlier : each.earlier) earlier = position[earlier];
    std::ranges::sort(each.earlier);
  }
  return drawn;
}

/// Graphviz reads backslashes and HTML's entities even in quotes.
std::string for_graphviz(std::string_view label) {
  std::string text;
  for (const char letter : printable(label)) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
    if (letter == '&') text += "amp;";
  }
  return text;
}

std::string attributes_of(const traced_run& run, const analysis& found, item which, bool is_critical) {
  constexpr const char* fills[] = {"#cfe0fb", "#fde0c2", "#c9ecd9", "#e3d6f7",
                                   "#fbf0b8", "#c8ebf2", "#f8d4e6", "#e4e6c3"};
  const traced_node& task = run.nodes[which];
  const std::string state = !task.finished          ? "unfinished"
                            : task.failed           ? "failed"
                            : task.track != no_item ? readable_time(static_cast<double>(task.length()))
                                                    : "";
  std::string text =
      fmt::format("label=\"{}{}{}\"", for_graphviz(run.name_of(task)), state.empty() ? "" : "\\n", state);
  if (found.kernel_of[which] != no_item)
    text += fmt::format(", fillcolor=\"{}\"", fills[found.kernel_of[which] % std::size(fills)]);
  if (!run.site_of(task).is_programs) text += ", shape=ellipse";
  if (is_critical) text += ", color=\"#d1242f\", penwidth=2";
  return text;
}

void write_graphviz(const traced_run& run, const analysis& found, const std::vector<drawn_node>& drawn,
                    const std::vector<item>& step_on_path, std::ostream& out) {
  out << "digraph tasks {\n"
         "  graph [fontname=Helvetica, color=\"#c0c6cf\"];\n"
         "  node [shape=box, style=\"rounded,filled\", fillcolor=white, color=\"#6b7380\", "
         "fontname=Helvetica];\n"
         "  edge [color=\"#6b7380\"];\n";
  const auto rank_of = [&](std::size_t index) {
    return index < drawn.size() ? run.nodes[drawn[index].node].rank : no_item;
  };
  const bool has_ranks = run.ranks.size() > 1;
  for (std::size_t index = 0; index != drawn.size(); ++index) {
    const item node = drawn[index].node;
    if (has_ranks && rank_of(index - 1) != rank_of(index))
      out << fmt::format("  subgraph cluster_{} {{\n  label=\"{}\";\n", rank_of(index),
                         run.ranks[rank_of(index)].name);
    out << fmt::format("  n{} [{}];\n", index,
                       drawn[index].is_point
                           ? "shape=point"
                           : attributes_of(run, found, node, step_on_path[node] != no_item));
    if (has_ranks && rank_of(index + 1) != rank_of(index)) out << "  }\n";
  }
  for (std::size_t index = 0; index != drawn.size(); ++index) {
    for (const item earlier : drawn[index].earlier) {
      const item step = step_on_path[drawn[earlier].node];
      const bool is_critical = step != no_item && step + 1 == step_on_path[drawn[index].node];
      out << fmt::format("  n{} -> n{}{}{};\n", earlier, index,
                         rank_of(earlier) != rank_of(index) ? " [style=dashed]" : "",
                         is_critical ? " [color=\"#d1242f\", penwidth=2]" : "");
    }
  }
  out << "}\n";
}

void write_graph_json(const traced_run& run, const std::vector<drawn_node>& drawn,
                      const std::vector<item>& step_on_path, std::ostream& out) {
  out << "{\"version\": 1, \"nodes\": [";
  for (std::size_t index = 0; index != drawn.size(); ++index) {
    const traced_node& task = run.nodes[drawn[index].node];
    std::string after;
    for (const item earlier : drawn[index].earlier)
      after += fmt::format("{}{}", after.empty() ? "" : ", ", earlier);
    out << fmt::format(
        "{}\n  {{\"id\": {}, \"name\": {}, \"rank\": {}, \"is_task\": {}, \"seconds\": {}, \"critical\": {}, "
        "\"after\": [{}]}}",
        index != 0 ? "," : "", index, json_string(run.name_of(task)), run.ranks[task.rank].about.rank(),
        run.site_of(task).is_programs, task.track != no_item ? static_cast<double>(task.length()) / 1e9 : 0.0,
        step_on_path[drawn[index].node] != no_item, after);
  }
  out << "\n]}\n";
}

}  // namespace

void write_graph(const traced_run& run, const analysis& found, const graph_options& options,
                 std::ostream& out) {
  const std::vector<drawn_node> drawn = nodes_to_draw(run, options);
  std::vector<item> step_on_path(run.nodes.size(), no_item);
  for (item step = 0; step != found.critical_path.size(); ++step)
    step_on_path[found.critical_path[step]] = step;
  options.as_json ? write_graph_json(run, drawn, step_on_path, out)
                  : write_graphviz(run, found, drawn, step_on_path, out);
}

}  // namespace sidus::detail::traces
