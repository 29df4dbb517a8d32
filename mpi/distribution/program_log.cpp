#include "distribution/program_log.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace sidus::detail {
namespace {

constexpr char shared_step = '=';
constexpr char optional_step = '?';
constexpr char unordered_step = '~';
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

std::string_view take_shared_step(std::string_view& steps) {
  while (steps.starts_with(optional_step)) take_step(steps);
  return take_step(steps);
}

// Both are empty for the end of a list.
std::string_view digest_in(std::string_view step) {
  return step.substr(step.empty() ? 0 : 1, digest_letters);
}
std::string_view text_of_step(std::string_view step) {
  return step.substr(std::min(1 + digest_letters, step.size()));
}

/// Calls `visit(step, occurrence)` for each step, where the occurrence is its digest and how often that has
/// come so far.
template <class Visit>
void for_each_occurrence(std::string_view steps, Visit visit) {
  std::map<std::string, std::size_t> counts;
  while (!steps.empty()) {
    const std::string_view step = take_step(steps);
    const std::string digest(digest_in(step));
    visit(step, std::pair(digest, ++counts[digest]));
  }
}

}  // namespace

std::string program_log::add_step(char kind, std::span<const int> peers, std::string_view identity,
                                  std::string_view text) {
  const std::thread::id before = std::exchange(author_, std::this_thread::get_id());
  if (before != std::thread::id() && before != author_) has_several_authors_ = true;
  std::string step =
      fmt::format("{}{:016x}{}", kind, digest_of_step(identity), text.substr(0, step_text_limit));
  std::ranges::replace(step, '\n', ' ');
  step += '\n';
  for (const int peer : peers) steps_[peer] += step;
  return step;
}

void program_log::add(std::span<const int> peers, std::string_view identity, std::string_view text) {
  own_ += add_step(shared_step, peers, identity, text);
}

void program_log::add_optional(std::span<const int> peers, std::string_view identity, std::string_view text) {
  add_step(optional_step, peers, identity, text);
}

void program_log::add_unordered(int peer, std::string_view identity) {
  add_step(unordered_step, {&peer, 1}, identity, {});
}

void program_log::drop_unordered(std::string& mine, std::string& theirs) {
  std::set<std::pair<std::string, std::size_t>> dropped;
  for (const std::string* steps : {&mine, &theirs}) {
    for_each_occurrence(*steps, [&](std::string_view step, const auto& occurrence) {
      if (step.starts_with(unordered_step)) dropped.insert(occurrence);
    });
  }
  for (std::string* steps : {&mine, &theirs}) {
    std::string kept;
    for_each_occurrence(*steps, [&](std::string_view step, const auto& occurrence) {
      if (!dropped.contains(occurrence)) kept.append(step).push_back('\n');
    });
    *steps = std::move(kept);
  }
}

bool program_log::take_doubt() {
  author_ = {};
  return std::exchange(has_several_authors_, false);
}

std::optional<program_log::difference> program_log::compare(std::string_view mine, std::string_view theirs) {
  for (std::size_t agreed = 0; !mine.empty() || !theirs.empty(); ++agreed) {
    const std::string_view my_step = take_shared_step(mine);
    const std::string_view their_step = take_shared_step(theirs);
    if (digest_in(my_step) != digest_in(their_step))
      return difference{agreed, text_of_step(my_step), text_of_step(their_step)};
  }
  return std::nullopt;
}

std::optional<std::string> program_log::find_misplaced(std::string_view own, std::string_view theirs) {
  for (std::string_view before; !theirs.empty();) {
    const std::string_view step = take_step(theirs);
    bool is_found = false;
    while (!is_found && !own.empty()) is_found = digest_in(take_step(own)) == digest_in(step);
    if (!is_found) {
      return before.empty() ? std::string(text_of_step(step))
                            : fmt::format("{}\n  after {}", text_of_step(step), text_of_step(before));
    }
    before = step;
  }
  return std::nullopt;
}

}  // namespace sidus::detail
