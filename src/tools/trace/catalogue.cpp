#include "tools/trace/catalogue.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "tools/trace/text.hpp"
#include "trace/amounts.hpp"

namespace sidus::detail::traces {
namespace {

[[noreturn]] void cannot_read(const std::string& path, const std::string& cause) {
  throw bad_trace(fmt::format("cannot read \"{}\": {}", printable(path), cause));
}

std::vector<std::string> trace_files_at(const std::string& path) {
  std::error_code problem;
  if (!std::filesystem::is_directory(path, problem)) return {path};
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path, problem)) {
    if (entry.path().extension() == trace_format::extension) files.push_back(entry.path());
  }
  if (problem) cannot_read(path, problem.message());
  if (files.empty()) {
    throw bad_trace(
        fmt::format("\"{}\" holds no trace; run a program with SIDUS_TRACE set to it", printable(path)));
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

catalogue::catalogue(const std::string& path) {
  std::vector<description> files;
  for (const std::string& file : trace_files_at(path)) {
    try {
      files.push_back(describe(map(file)));
    } catch (const bad_trace& problem) {
      problems_.emplace_back(problem.what());
    }
  }
  if (files.empty()) throw bad_trace(problems_.front());
  runs_ = group_into_runs(std::move(files));
}

file_image catalogue::map(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) cannot_read(path, std::generic_category().message(errno));
  struct stat status {};
  const bool is_file = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<std::size_t>(status.st_size);
  void* bytes = is_file && size != 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const int cause = errno;
  close(descriptor);
  if (!is_file) cannot_read(path, "it is not a plain file");
  if (bytes == MAP_FAILED) cannot_read(path, std::generic_category().message(cause));
  if (bytes != nullptr) mappings_.emplace_back(bytes, [size](void* mapped) { munmap(mapped, size); });
  return {path, {static_cast<const std::uint8_t*>(bytes), size}};
}

std::size_t catalogue::choose(std::optional<std::size_t> number) const {
  if (number && (*number == 0 || *number > runs_.size())) {
    throw bad_trace(fmt::format("there is no run {}: the trace has {}, which `sidus report --list` shows",
                                *number, count_of(runs_.size(), "run")));
  }
  for (std::size_t latest = runs_.size(); !number && latest != 0; --latest) {
    if (std::ranges::any_of(runs_[latest - 1], [](const description& file) { return file.tasks != 0U; }))
      number = latest;
  }
  return number.value_or(runs_.size());
}

}  // namespace sidus::detail::traces
