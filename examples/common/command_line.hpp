#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace examples {

/// A program's options. Each is tied to a variable, whose present value is the default. A default that the
/// user could not give stands for "not given", and the help does not show it.
class command_line {
 public:
  command_line(const std::string& program, const std::string& purpose);
  ~command_line();

  [[nodiscard]] const std::string& program() const;

  void number(const std::string& name, std::size_t& value, std::size_t least, std::size_t most,
              const std::string& meaning);
  void number(const std::string& name, double& value, double least, double most, const std::string& meaning);
  void choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
              const std::string& meaning);
  void file(std::optional<std::string>& path, const std::string& meaning) { file("FILE", path, meaning); }
  void file(const std::string& name, std::optional<std::string>& path, const std::string& meaning);

  /// Sets the variables, or returns the help if that was asked for. Throws a `std::runtime_error` for a bad
  /// command line.
  [[nodiscard]] std::optional<std::string> parse(int argc, const char* const* argv);

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace examples
