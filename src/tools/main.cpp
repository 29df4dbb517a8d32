// The `sidus` command.

#include <cstdio>
#include <exception>

#include <CLI/CLI.hpp>
#include <sidus/runtime.hpp>

#include "tools/calibrate.hpp"

int main(int argc, char** argv) try {
  CLI::App app("Tools for the Sidus task runtime. They take the same SIDUS_ variables as any program.",
               "sidus");
  app.set_version_flag("--version", "sidus " SIDUS_VERSION);
  app.add_subcommand("calibrate", "Measure the links to and between the devices, and store their speeds")
      ->callback([] {
        sidus::runtime rt;
        sidus::detail::calibrate(rt, stdout);
      });
  app.require_subcommand(0, 1);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& ending) {
    return app.exit(ending) == 0 ? 0 : 2;
  }
  if (!app.get_subcommands().empty()) return 0;
  std::fputs(app.help().c_str(), stderr);
  return 2;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "sidus: %s\n", failure.what());
  return 1;
}
