// Each line is a variable of the environment. Any text is either refused with `error`, or gives settings that
// are accepted again as they are.

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <utility>

#include <sidus/error.hpp>

#include "base/settings.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sidus::detail;
  std::istringstream text(std::string(data, data + size));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  std::vector<char*> variables(lines.size() + 1);
  for (std::size_t index = 0; index != lines.size(); ++index) variables[index] = lines[index].data();

  char** const before = std::exchange(environ, variables.data());
  (void)unknown_variables();
  std::optional<sidus::settings> accepted;
  try {
    accepted = with_environment({});
  } catch (const sidus::error& refusal) {
    if (!std::string_view(refusal.what()).starts_with('S')) std::abort();  // It must name the variable.
  }
  if (accepted) (void)with_environment(*accepted);
  environ = before;
  return 0;
}
