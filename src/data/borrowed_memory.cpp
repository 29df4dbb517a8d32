#include "data/borrowed_memory.hpp"

#include <fmt/core.h>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

/// The runs of a layout lie at rising addresses, so one pass over both finds any that meet.
bool share_a_byte(std::uintptr_t left_start, const layout& left, std::uintptr_t right_start,
                  const layout& right) {
  if (left_start + left.spanned_bytes() <= right_start) return false;
  for (std::size_t left_run = 0, right_run = 0;
       left_run != left.run_count() && right_run != right.run_count();) {
    const std::uintptr_t left_at = left_start + left.run_offset(left_run);
    const std::uintptr_t right_at = right_start + right.run_offset(right_run);
    if (left_at + left.run_bytes() <= right_at) {
      ++left_run;
    } else if (right_at + right.run_bytes() <= left_at) {
      ++right_run;
    } else {
      return true;
    }
  }
  return false;
}

}  // namespace

void borrowed_memory::add(const data& fresh) try {
  const auto start = reinterpret_cast<std::uintptr_t>(fresh.host.address);
  const std::size_t span = fresh.shape.spanned_bytes();
  if (span == 0) return;
  const std::lock_guard held(lock_);
  for (auto at = by_start_.lower_bound(start - std::min<std::uintptr_t>(start, longest_span_));
       at != by_start_.end() && at->first < start + span; ++at) {
    const data& other = *at->second;
    if (!share_a_byte(at->first, other.shape, start, fresh.shape)) continue;
    misuse(
        fresh.where,
        fmt::format(
            "cannot create \"{}\": its memory overlaps that of \"{}\"{}, and tasks on the two would not be "
            "ordered; partition one handle instead",
            fresh.name, other.name, describe_site(other.where)));
  }
  listed_.emplace(&fresh, by_start_.emplace(start, &fresh));
  longest_span_ = std::max(longest_span_, span);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

void borrowed_memory::remove(const data& ending) {
  const std::lock_guard held(lock_);
  if (const auto entry = listed_.extract(&ending)) by_start_.erase(entry.mapped());
}

}  // namespace sidus::detail
