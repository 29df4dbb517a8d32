#include "plan/merged_uses.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"
#include "plan/handle_plan.hpp"

namespace sidus::detail {
namespace {

unsigned plain_bits(mode how) { return static_cast<unsigned>(how) & static_cast<unsigned>(mode::read_write); }

}  // namespace

void merged_uses::assign(std::span<const use> uses, const label& user) {
  entries_.clear();
  for (const use& each : uses) {
    if (is_unordered(each.how)) continue;
    entries_.push_back(
        {each.target, each.how, static_cast<const reduction_rule*>(each.details), {nullptr, mode{}}});
  }
  std::ranges::sort(entries_, {}, &entry::target);
  auto end = entries_.begin();
  for (const entry& next : entries_) {
    if (end == entries_.begin() || end[-1].target != next.target) {
      *end++ = next;
    } else if (end[-1].rule != next.rule) {
      misuse(user.where, fmt::format("task \"{}\" reduces \"{}\", and may not also use it in another way",
                                     user.text, next.target->name));
    } else if (end[-1].how != next.how) {
      end[-1].how = static_cast<mode>(plain_bits(end[-1].how) | plain_bits(next.how));
    }
  }
  entries_.erase(end, entries_.end());
}

void merged_uses::check_overlaps(const label& user) const {
  struct claim {
    const data* on;
    /// Null for the handle itself.
    const partition_state* through;
    const entry* by;
  };
  std::vector<claim> claims;
  for (const entry& each : entries_) {
    if (!each.target->plan || entries_.size() == 1) continue;
    if (!each.target->plan->views.empty()) claims.push_back({each.target, nullptr, &each});
    for (const partition_state* view = each.target->plan->member_of; view != nullptr;
         view = view->parent->plan->member_of) {
      claims.push_back({view->parent, view, &each});
    }
  }
  // For each handle, a writer comes first if there is one.
  std::ranges::sort(claims, {},
                    [](const claim& each) { return std::pair(each.on, each.by->how == mode::read); });
  for (const claim* first = nullptr; const claim& next : claims) {
    if (first == nullptr || first->on != next.on) first = &next;
    if (first->by->how == mode::read || first->through == next.through) continue;
    misuse(user.where,
           fmt::format("\"{}\" writes \"{}\" and also uses \"{}\", which is another view of \"{}\"",
                       user.text, first->by->target->name, next.by->target->name, next.on->name));
  }
}

merged_uses::entry& merged_uses::entry_for(const use& named) {
  return *std::ranges::lower_bound(entries_, named.target, {}, &entry::target);
}

}  // namespace sidus::detail
