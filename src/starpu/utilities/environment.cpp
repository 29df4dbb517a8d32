// Reading the environment, and the version of the interface.

#include <fmt/core.h>
#include <starpu.h>
#include <strings.h>

#include <cctype>
#include <string>
#include <string_view>

#include "base/diagnostics.hpp"

namespace {

/// Null if the variable is unset or empty.
const char* filled_variable(const char* name) {
  const char* text = getenv(name);
  return text != nullptr && *text != '\0' ? text : nullptr;
}

[[noreturn]] void refuse_variable(const char* name, const char* text, std::string_view wanted) {
  sidus::detail::fatal(fmt::format("{} is \"{}\", but must be {}", name, text, wanted));
}

}  // namespace

char* starpu_getenv(const char* name) { return getenv(name); }

int starpu_getenv_number(const char* name) { return starpu_getenv_number_default(name, -1); }

int starpu_getenv_number_default(const char* name, int fallback) {
  const char* text = filled_variable(name);
  if (text == nullptr) return fallback;
  char* end = nullptr;
  const long long value = strtoll(text, &end, 10);
  if (*end != '\0' || value < 0 || value > INT_MAX)
    refuse_variable(name, text, "a whole number from 0 to 2147483647");
  return static_cast<int>(value);
}

float starpu_getenv_float_default(const char* name, float fallback) {
  const char* text = filled_variable(name);
  if (text == nullptr) return fallback;
  char* end = nullptr;
  const float value = strtof(text, &end);
  if (*end != '\0') refuse_variable(name, text, "a number");
  return value;
}

int starpu_getenv_size_default(const char* name, int fallback) {
  const char* text = filled_variable(name);
  if (text == nullptr) return fallback;
  char* end = nullptr;
  const long long value = strtoll(text, &end, 10);
  const bool has_digits = end != text;
  while (*end == ' ') ++end;
  const size_t power = *end == '\0' ? 1
                                    : std::string_view("BKMG").find(static_cast<char>(
                                          std::toupper(static_cast<unsigned char>(*end++))));
  if (!has_digits || power > 3 || *end != '\0' || value < 0 || value > (INT_MAX >> (10 * power))) {
    refuse_variable(name, text, "a size below 2G, such as 512K");
  }
  return static_cast<int>(value << (10 * power));
}

int starpu_getenv_string_var_default(const char* name, const char* choices[], int fallback) {
  const char* text = filled_variable(name);
  if (text == nullptr) return fallback;
  std::string wanted = "one of:";
  for (int i = 0; choices[i] != nullptr; ++i) {
    if (strcasecmp(text, choices[i]) == 0) return i;
    wanted.append(" ").append(choices[i]);
  }
  refuse_variable(name, text, wanted);
}

void starpu_get_version(int* major, int* minor, int* release) {
  *major = STARPU_MAJOR_VERSION;
  *minor = STARPU_MINOR_VERSION;
  *release = STARPU_RELEASE_VERSION;
}
