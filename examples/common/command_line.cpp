#include "command_line.hpp"

#include <charconv>
#include <stdexcept>
#include <system_error>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

namespace examples {
namespace {

// CLI11's own conversion would read 010 as 8, and its ranges let a NaN through.
template <class Number>
void add_number(CLI::App& app, const std::string& name, Number& value, Number least, Number most,
                const char* kind, const std::string& meaning) {
  const auto allowed = [=](Number number) { return least <= number && number <= most; };
  const auto set = [=, &value](const CLI::results_t& given) {
    const std::string& text = given.front();
    const char* const end = text.data() + text.size();
    const auto result = std::from_chars(text.data(), end, value);
    if (result.ec == std::errc{} && result.ptr == end && allowed(value)) return true;
    throw CLI::ValidationError(name,
                               fmt::format("\"{}\" is not a {} from {} to {}", text, kind, least, most));
  };
  CLI::Option* option = app.add_option(name, CLI::callback_t(set), meaning)->type_name("N");
  if (allowed(value)) option->default_str(fmt::format("{}", value));
}

}  // namespace

command_line::command_line(const std::string& program, const std::string& purpose)
    : app_(std::make_unique<CLI::App>(purpose, program)) {}

command_line::~command_line() = default;

const std::string& command_line::program() const { return app_->get_name(); }

void command_line::number(const std::string& name, std::size_t& value, std::size_t least, std::size_t most,
                          const std::string& meaning) {
  add_number(*app_, name, value, least, most, "whole number", meaning);
}

void command_line::number(const std::string& name, double& value, double least, double most,
                          const std::string& meaning) {
  add_number(*app_, name, value, least, most, "number", meaning);
}

void command_line::choice(const std::string& name, std::string& value,
                          const std::vector<std::string>& choices, const std::string& meaning) {
  app_->add_option(name, value, meaning)
      ->transform(CLI::IsMember(choices, CLI::ignore_case))
      ->capture_default_str();
}

void command_line::file(const std::string& name, std::optional<std::string>& path,
                        const std::string& meaning) {
  const auto set = [&path](const CLI::results_t& given) {
    path = given.front();
    return true;
  };
  app_->add_option(name, CLI::callback_t(set), meaning)->type_name(name == "FILE" ? "" : "FILE");
}

std::optional<std::string> command_line::parse(int argc, const char* const* argv) {
  try {
    app_->parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::CallForHelp&) {
    return app_->help();
  } catch (const CLI::ParseError& failure) {
    throw std::runtime_error(fmt::format("{}; see {} --help", failure.what(), app_->get_name()));
  }
}

}  // namespace examples
