#include "program_log.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sidus::detail {
namespace {

constexpr std::size_t digest_letters = 16;
constexpr std::size_t step_text_limit = 512;

/// Not `std::hash`, which may differ between the ranks' builds.
std::uint64_t digest_of_step(std::string_view identity) {
  std::uint64_t digest = 0;
  for (const char letter : identity) {
    digest = (digest + static_cast<unsigned char>(letter) + 1) * 0x9E3779B97F4A7C15U;
    digest ^= digest >> 29;
  }
  return digest;
}

std::string_view take_step(std::string_view& steps) {
  const std::string_view step = steps.substr(0, steps.find('\n'));
  steps.remove_prefix(std::min(step.size() + 1, steps.size()));
  return step;
}

std::string_view text_of_step(std::string_view step) {
  return step.substr(std::min(digest_letters, step.size()));
}

}  // namespace

void program_log::add(std::span<const int> peers, std::string_view identity, std::string_view text) {
  const std::thread::id before = std::exchange(author_, std::this_thread::get_id());
  if (before != std::thread::id() && before != author_) has_several_authors_ = true;
  std::string step = fmt::format("{:016x}{}", digest_of_step(identity), text.substr(0, step_text_limit));
  std::ranges::replace(step, '\n', ' ');
  for (const int peer : peers) (steps_[peer] += step) += '\n';
}

bool program_log::take_doubt() {
  author_ = {};
  return std::exchange(has_several_authors_, false);
}

std::optional<program_log::difference> program_log::compare(std::string_view mine, std::string_view theirs) {
  for (std::size_t agreed = 0; !mine.empty() || !theirs.empty(); ++agreed) {
    const std::string_view my_step = take_step(mine);
    const std::string_view their_step = take_step(theirs);
    if (my_step.substr(0, digest_letters) != their_step.substr(0, digest_letters))
      return difference{agreed, text_of_step(my_step), text_of_step(their_step)};
  }
  return std::nullopt;
}

}  // namespace sidus::detail
