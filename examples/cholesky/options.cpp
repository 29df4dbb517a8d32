#include "options.hpp"

#include <charconv>
#include <stdexcept>
#include <system_error>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

namespace examples::cholesky {
namespace {

// CLI11's own conversion would read 010 as 8, and -1 as the largest number there is.
std::optional<std::size_t> size_of(const CLI::Option& option) {
  if (option.empty()) return std::nullopt;
  const std::string& text = option.results().front();
  const char* const end = text.data() + text.size();
  std::size_t number = 0;
  const auto result = std::from_chars(text.data(), end, number);
  if (result.ec == std::errc::result_out_of_range) {
    throw CLI::ValidationError(option.get_name(), text + " is too large");
  }
  if (result.ptr != end || number == 0) {
    throw CLI::ValidationError(option.get_name(), fmt::format("\"{}\" is not a positive whole number", text));
  }
  return number;
}

}  // namespace

options parse_options(int argc, const char* const* argv) {
  CLI::App app("Solves A x = b by a tiled Cholesky factorisation on the CPUs and GPUs of all ranks.",
               "solve");
  const auto add = [&](const char* name, const char* value, const char* description) -> const CLI::Option& {
    return *app.add_option(name)->type_name(value)->description(description);
  };
  const auto& file = add("FILE", "", "A is in this Matrix Market file");
  const auto& laplacian = add("--laplacian", "N", "A is the 2-D five-point Laplacian of order N");
  const auto& dense = add("--dense", "N", "A is a generated dense matrix of order N");
  const auto& tile = add("--tile", "T", "Tiles are T x T (default: 256, more for a large dense A)");

  options given;
  app.add_option("--only", given.only, "Run the tile routines on one kind of processor")
      ->check(CLI::IsMember({"cpu", "gpu"}));
  try {
    app.parse(argc, argv);
    if (file.count() + laplacian.count() + dense.count() != 1) {
      throw CLI::ValidationError("give exactly one of FILE, --laplacian N and --dense N");
    }
    if (!file.empty()) given.file = file.results().front();
    given.laplacian = size_of(laplacian);
    given.dense = size_of(dense);
    given.tile = size_of(tile);
  } catch (const CLI::CallForHelp&) {
    given.help = app.help();
  } catch (const CLI::ParseError& failure) {
    throw std::runtime_error(fmt::format("{}; see solve --help", failure.what()));
  }
  return given;
}

}  // namespace examples::cholesky
