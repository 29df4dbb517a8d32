#include "tools/trace_commands.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <fstream>
#include <iostream>

#include <CLI/CLI.hpp>

#include "tools/terminal.hpp"
#include "tools/trace/outputs.hpp"
#include "tools/trace/text.hpp"
#include "tools/trace_summary.hpp"

namespace sidus::detail {
namespace traces {
namespace {

struct trace_arguments {
  std::string path;
  std::optional<std::size_t> run;
  std::string output;
  bool lists = false;
  bool skips_page = false;
  bool with_edges = false;
  graph_options graph;
};

catalogue open_trace(const trace_arguments& given) {
  catalogue trace(given.path);
  for (const std::string& problem : trace.problems())
    fmt::print(stderr, "sidus: {}; it is left out\n", problem);
  return trace;
}

struct chosen_run {
  explicit chosen_run(const trace_arguments& given) : chosen_run(open_trace(given), given.run) {}
  chosen_run(const catalogue& trace, std::optional<std::size_t> wanted)
      : number(trace.choose(wanted)), run(trace.read(number)), found(analyse(run)) {
    if (wanted || trace.runs().size() == 1) return;
    fmt::print(stderr,
               "sidus: this is run {} of {}; --run chooses another, and `sidus report --list` shows them\n",
               number, trace.runs().size());
  }

  std::size_t number;
  traced_run run;
  analysis found;
};

template <class Write>
void write_output(const std::string& path, Write write) {
  const auto refuse = [&](const std::string& cause) {
    throw std::runtime_error(fmt::format("cannot write \"{}\": {}", printable(path), cause));
  };
  if (path.ends_with(trace_format::extension)) refuse("only a trace may have such a name");
  std::ofstream file;
  if (path != "-") file.open(path, std::ios::binary);
  std::ostream& out = path != "-" ? file : std::cout;
  if (out) write(out);
  if (!out.flush()) refuse(std::generic_category().message(errno));
}

void run_report(const trace_arguments& given, bool as_json) {
  if (given.lists) return print_runs(open_trace(given), as_json);
  const chosen_run chosen(given);
  if (!given.skips_page)
    write_output(given.output, [&](std::ostream& out) { write_page(chosen.run, chosen.found, out); });
  if (given.output == "-") return;
  if (as_json) {
    terminal::document whole{
        {"run", chosen.number},
        {"page", given.skips_page ? terminal::document() : terminal::document(given.output)}};
    whole.update(summary_as_json(chosen.run, chosen.found));
    return terminal::print_document(whole);
  }
  print_summary(chosen.run, chosen.found);
  if (!given.skips_page) fmt::print("\nThe timeline and the rest are in {}\n", printable(given.output));
}

void run_graph(trace_arguments given, bool as_json) {
  const chosen_run chosen(given);
  given.graph.as_json = as_json;
  write_output(given.output,
               [&](std::ostream& out) { write_graph(chosen.run, chosen.found, given.graph, out); });
}

void run_export(const trace_arguments& given, bool as_json) {
  const chosen_run chosen(given);
  std::uint64_t events = 0;
  write_output(given.output, [&](std::ostream& out) {
    events = write_perfetto(chosen.run, chosen.found, given.with_edges, out);
  });
  if (given.output == "-") return;
  if (as_json)
    return terminal::print_document({{"run", chosen.number}, {"file", given.output}, {"events", events}});
  fmt::print("Wrote {} events to {}, which Perfetto opens\n", events, printable(given.output));
}

CLI::App* add_command(CLI::App& app, const char* name, const char* about, trace_arguments& given,
                      const char* output) {
  CLI::App* command = app.add_subcommand(name, about);
  command->add_option("trace", given.path, "The directory that SIDUS_TRACE named, or one file of it")
      ->required();
  command
      ->add_option_function<std::size_t>(
          "--run", [&given](std::size_t number) { given.run = number; },
          "Which of the directory's runs, from 1 (default: the latest)")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  given.output = output;
  command->add_option("-o,--output", given.output, "The file to write; - is the standard output")
      ->capture_default_str();
  return command;
}

}  // namespace
}  // namespace traces

void add_trace_commands(CLI::App& app, const bool& as_json) {
  auto given = std::make_shared<traces::trace_arguments>();
  CLI::App* command = add_command(app, "report", "Summarise a trace, and write it as a page with a timeline",
                                  *given, "sidus-report.html");
  command->add_flag("--no-page", given->skips_page, "Only print the summary")->excludes("--output");
  command->add_flag("--list", given->lists, "List the runs in the directory instead")
      ->excludes("--output", "--run");
  command->callback([given, &as_json] { run_report(*given, as_json); });

  given = std::make_shared<traces::trace_arguments>();
  command = add_command(app, "graph", "Write a trace's task graph for Graphviz", *given, "-");
  command->add_option("--first", given->graph.first, "Show only this many tasks, in the order of submission")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  command->add_flag("--all", given->graph.everything,
                    "Show sends, receives and the runtime's other nodes too");
  command->callback([given, &as_json] { run_graph(*given, as_json); });

  given = std::make_shared<traces::trace_arguments>();
  command = add_command(app, "export", "Write a trace for Perfetto, with arrows between ranks", *given,
                        "sidus-trace.json");
  command->add_flag("--edges", given->with_edges,
                    "Add an arrow for each dependency between two tasks of a rank");
  command->callback([given, &as_json] { run_export(*given, as_json); });
}

}  // namespace sidus::detail
