#include "random/files.hpp"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

#include "placement/records.hpp"

namespace sidus::test {

run_directory::run_directory() {
  std::string name =
      std::filesystem::canonical(std::filesystem::temp_directory_path()) / "sidus-random-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), name);
  path_ = name;
}

run_directory::~run_directory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string run_directory::litter() const {
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed_since;
    const std::string file = std::filesystem::read_symlink(descriptor, closed_since);
    if (file.starts_with(path_.string())) return file + " is still open";
  }
  for (const auto& file : std::filesystem::directory_iterator(path_)) {
    if (file.path().extension() == ".sidus") continue;
    std::ostringstream text;
    text << std::ifstream(file.path()).rdbuf();
    detail::records found;
    if (file.path().extension() != ".json" ||
        detail::parse_records(text.str(), found) != detail::reading::good)
      return file.path().string() + " was left behind, and is no whole file of models";
  }
  return {};
}

}  // namespace sidus::test
