// The `sidus` command.

#include <fmt/core.h>

#include <cstdio>
#include <exception>
#include <memory>
#include <optional>
#include <string>

#include <CLI/CLI.hpp>
#include <sidus/runtime.hpp>
#include <sidus/version.hpp>

#include "tools/calibrate.hpp"
#include "tools/info.hpp"
#include "tools/stored_models.hpp"
#include "tools/survey.hpp"
#include "tools/trace_commands.hpp"

namespace sidus::detail {
namespace {

void add_machine_commands(CLI::App& app, const bool& as_json) {
  app.add_subcommand("info", "Show the cores, devices, budgets, links and settings that a program would get")
      ->callback([&] { print_info(as_json); });
  app.add_subcommand("calibrate", "Measure the links to and between the devices, and store their speeds")
      ->callback([&] {
        {
          runtime rt;
          calibrate(rt, as_json ? stderr : stdout);
          if (as_json) terminal::print_document({{"links", survey_links(rt)}});
        }
        forget_model(calibration_task);
      });
}

void add_model_commands(CLI::App& app, const bool& as_json) {
  struct arguments {
    std::string task;
    std::string file;
    bool links = false;
  };
  const auto given = std::make_shared<arguments>();

  CLI::App* models = app.add_subcommand("models", "List, show, plot or reset what earlier runs have learned");
  models->require_subcommand(0, 1)->callback([&, models] {
    if (models->get_subcommands().empty()) list_models(as_json);
  });
  models->add_subcommand("list", "List the tasks and links that have figures (the default)")->callback([&] {
    list_models(as_json);
  });

  CLI::App* show = models->add_subcommand("show", "Show every figure of a task");
  show->add_option("task", given->task, "The task's name")->required();
  show->callback([&, given] { show_model(given->task, as_json); });

  CLI::App* plot = models->add_subcommand("plot", "Plot a task's time against the size of its data");
  plot->add_option("task", given->task, "The task's name")->required();
  plot->add_option("-o,--output", given->file, "Write this SVG file instead of drawing in the terminal");
  plot->callback([&, given] { plot_model(given->task, given->file, as_json); });

  CLI::App* reset = models->add_subcommand("reset", "Forget one task, the links, or else everything");
  const CLI::Option* task = reset->add_option("task", given->task, "The task to forget");
  reset->add_flag("--links", given->links, "Forget the links");
  reset->callback([&, given, task] {
    reset_models(task->count() != 0 ? std::optional(given->task) : std::nullopt, given->links, as_json);
  });
}

/// Lets `--json` stand anywhere, and shows it in every command's help.
void offer_json(CLI::App& app, bool& as_json) {
  if (app.get_option_no_throw("--json") == nullptr)
    app.add_flag_callback(
        "--json", [&] { as_json = true; }, "Print JSON instead of text");
  for (CLI::App* command : app.get_subcommands({})) offer_json(*command, as_json);
}

int run_command(int argc, char** argv) {
  CLI::App app("Tools for the Sidus task runtime. They take the same SIDUS_ variables as any program.",
               "sidus");
  bool as_json = false;
  const CLI::Option* version = app.add_flag("--version")->description("Print the version");
  add_machine_commands(app, as_json);
  add_model_commands(app, as_json);
  add_trace_commands(app, as_json);
  offer_json(app, as_json);
  app.require_subcommand(0, 1);
  for (CLI::App* command : app.get_subcommands({})) command->excludes(app.get_option("--version"));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& ending) {
    return app.exit(ending) == 0 ? 0 : 2;
  }
  if (version->count() != 0) {
    as_json ? terminal::print_document(terminal::document::object())
            : fmt::print("sidus {}\n", SIDUS_VERSION_STRING);
  } else if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return 2;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw error("cannot write to the standard output");
  return 0;
}

}  // namespace
}  // namespace sidus::detail

int main(int argc, char** argv) try {
  return sidus::detail::run_command(argc, argv);
} catch (const std::exception& failure) {
  std::fflush(stdout);
  std::fprintf(stderr, "sidus: %s\n", failure.what());
  return 1;
}
