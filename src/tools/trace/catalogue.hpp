#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/trace/run.hpp"

namespace sidus::detail::traces {

/// The runs in a directory, or the one rank in a file.
class catalogue {
 public:
  /// Throws `bad_trace` unless there is at least one run.
  explicit catalogue(const std::string& path);

  /// The oldest first.
  [[nodiscard]] const std::vector<std::vector<description>>& runs() const { return runs_; }
  /// Why each file that is left out could not be read.
  [[nodiscard]] const std::vector<std::string>& problems() const { return problems_; }

  /// Runs count from 1. Without a number it is the latest, leaving out those that had no task.
  [[nodiscard]] std::size_t choose(std::optional<std::size_t> number) const;
  [[nodiscard]] traced_run read(std::size_t number) const { return read_run(runs_.at(number - 1)); }

 private:
  [[nodiscard]] file_image map(const std::string& path);

  std::vector<std::shared_ptr<void>> mappings_;
  std::vector<std::vector<description>> runs_;
  std::vector<std::string> problems_;
};

}  // namespace sidus::detail::traces
