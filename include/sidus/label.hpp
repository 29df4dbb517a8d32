#pragma once

#include <source_location>
#include <string>
#include <string_view>

namespace sidus {

/// The name of a task or a handle, with the line that gave it. Pass any string: Sidus copies the text.
struct label {
  label(const char* name, std::source_location site = std::source_location::current())
      : text(name != nullptr ? name : ""), where(site) {}
  label(std::string_view name, std::source_location site = std::source_location::current())
      : text(name), where(site) {}
  label(const std::string& name, std::source_location site = std::source_location::current())
      : text(name), where(site) {}

  std::string_view text;
  std::source_location where;
};

}  // namespace sidus
