#include "random/supervisor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <numeric>
#include <optional>
#include <vector>

namespace sidus::test {
namespace {

/// A race need not show in every run.
constexpr int runs_for_each_attempt = 8;

/// Failing tasks and faults cause these.
bool is_usual_warning(std::string_view line) {
  return std::ranges::any_of(
      std::array{"ends without a valid value", "the program goes on", "models cannot be stored"},
      [&](const char* words) { return line.find(words) != std::string_view::npos; });
}

struct ending {
  bool passed;
  std::optional<unsigned> last_seed;
  std::string output;
};

ending run_command(const std::string& command) {
  ending found{};
  std::FILE* pipe = popen((command + " 2>&1 </dev/null").c_str(), "r");
  if (pipe == nullptr) return {false, std::nullopt, "cannot start " + command + "\n"};
  for (std::array<char, 4096> line{}; std::fgets(line.data(), line.size(), pipe) != nullptr;) {
    const std::string_view text = line.data();
    if (text.starts_with("seed ")) {
      found.last_seed = static_cast<unsigned>(std::stoul(line.data() + 5));
    } else if (!is_usual_warning(text)) {
      found.output += text;
    }
  }
  found.passed = pclose(pipe) == 0;
  return found;
}

void shrink(const campaign& wanted, unsigned seed) {
  program whole = draw_program(seed, wanted.kind);
  const auto command_for = [&](const std::vector<std::size_t>& steps) {
    return fmt::format("{} first={} count=1 repeat={} steps={}", wanted.command, seed,
                       wanted.kind.faults ? 1 : runs_for_each_attempt, fmt::join(steps, ","));
  };
  std::vector<std::size_t> kept(whole.steps.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::string last_output;
  const auto deadline = std::chrono::steady_clock::now() + wanted.time_to_shrink;
  const auto has_time = [&] { return std::chrono::steady_clock::now() < deadline; };
  for (std::size_t length = kept.size() / 2; length != 0 && has_time();) {
    const std::size_t before = kept.size();
    for (std::size_t end = kept.size(); end != 0 && has_time(); end -= std::min(length, end)) {
      std::vector<std::size_t> fewer = kept;
      const auto last = fewer.begin() + static_cast<std::ptrdiff_t>(end);
      fewer.erase(last - static_cast<std::ptrdiff_t>(std::min(length, end)), last);
      if (ending found = run_command(command_for(fewer)); !found.passed) {
        kept = std::move(fewer);
        last_output = std::move(found.output);
      }
    }
    if (length != 1 || kept.size() == before) length /= 2;
  }

  const std::vector<step> all = std::exchange(whole.steps, {});
  for (const std::size_t index : kept) whole.steps.push_back(all[index]);
  fmt::print("seed {} fails with {} of its {} steps\n{}", seed, kept.size(), all.size(),
             describe_setting(whole));
  for (const std::size_t index : kept) fmt::print("{:4}  {}\n", index, describe(whole, all[index]));
  fmt::print("{}to repeat it: {}\n", last_output, command_for(kept));
}

}  // namespace

bool supervise(const campaign& wanted) {
  const ending found =
      run_command(fmt::format("{} first={} count={}", wanted.command, wanted.first, wanted.count));
  fmt::print("{}", found.output);
  if (found.passed || !found.last_seed) return found.passed;
  fmt::print("seed {} failed\n", *found.last_seed);
  std::fflush(stdout);
  shrink(wanted, *found.last_seed);
  return false;
}

}  // namespace sidus::test
