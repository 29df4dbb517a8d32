#pragma once

// The directory in which one run keeps its trace and its models.

#include <cstddef>
#include <filesystem>
#include <string>

namespace sidus::test {

class run_directory {
 public:
  run_directory();
  ~run_directory();
  run_directory(const run_directory&) = delete;
  run_directory& operator=(const run_directory&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// After the run: a file that is still open, or that is neither a trace nor whole models. Empty if none is.
  [[nodiscard]] std::string litter() const;

 private:
  std::filesystem::path path_;
};

}  // namespace sidus::test
