#include "replay/run_plan.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "plan/handle_plan.hpp"

namespace sidus::detail {
namespace {

/// A longer run would take long to capture, and hold up a cancellation.
constexpr std::size_t most_steps = 2048;

bool names_value(const use& each) { return each.how != mode::scratch; }

class open_run {
 public:
  /// Whether the step names a handle that overlaps one of the run's without being it.
  [[nodiscard]] bool clashes_with(const run_candidate& step) const {
    return std::ranges::any_of(step.uses, [&](const use& each) {
      const auto found = names_value(each) ? views_.find(each.target->root) : views_.end();
      return found != views_.end() && found->second != view_of(*each.target);
    });
  }

  [[nodiscard]] bool conflicts_with(const run_candidate& step) const {
    return clashes_with(step) || std::ranges::any_of(step.uses, [&](const use& each) {
             const auto found = names_value(each) ? changes_.find(each.target) : changes_.end();
             return found != changes_.end() && (found->second || each.how != mode::read);
           });
  }

  [[nodiscard]] bool has_room_for(const run_candidate& step) const {
    std::size_t bytes = bytes_;
    for (const use& each : step.uses) bytes += changes_.contains(each.target) ? 0 : bytes_of(each);
    return steps.size() < most_steps && bytes <= step.room;
  }

  void add(std::size_t index, const run_candidate& step) {
    steps.push_back(index);
    tasks += step.is_discard ? 0 : 1;
    for (const use& each : step.uses) {
      const auto [entry, is_new] = changes_.try_emplace(each.target, false);
      entry->second = entry->second || each.how != mode::read;
      bytes_ += is_new ? bytes_of(each) : 0;
      views_.emplace(each.target->root, view_of(*each.target));
    }
  }

  std::vector<std::size_t> steps;
  std::size_t tasks = 0;
  /// Whether it reads what a step outside all runs writes.
  bool waits_for_others = false;

 private:
  static std::size_t bytes_of(const use& each) { return buffer_pool::rounded(each.target->bytes()); }

  /// Its handles, and whether it changes each.
  std::unordered_map<const data*, bool> changes_;
  /// By root.
  std::unordered_map<const data*, const void*> views_;
  std::size_t bytes_ = 0;
};

/// For each step, the discards that go with it.
std::vector<std::vector<std::size_t>> adopt_discards(std::span<const run_candidate> steps) {
  std::vector<std::vector<std::size_t>> adopted(steps.size());
  std::unordered_map<const data*, std::size_t> pending;  // By root.
  for (std::size_t index = 0; index != steps.size(); ++index) {
    const run_candidate& step = steps[index];
    for (const use& each : step.uses) {
      const auto found = names_value(each) ? pending.find(each.target->root) : pending.end();
      if (found == pending.end()) continue;
      const auto renews = [&](const use& other) {
        return other.target != each.target || other.how == mode::reduce || other.how == mode::write;
      };
      if (step.group && steps[found->second].uses.front().target == each.target &&
          std::ranges::all_of(step.uses, renews))
        adopted[index].push_back(found->second);
      pending.erase(found);
    }
    if (step.is_discard) pending[step.uses.front().target->root] = index;
  }
  return adopted;
}

}  // namespace

const void* view_of(const data& target) {
  const bool is_child = target.plan && target.plan->member_of != nullptr;
  return is_child ? static_cast<const void*>(target.plan->member_of) : &target;
}

std::vector<std::vector<std::size_t>> plan_runs(std::span<const run_candidate> steps) {
  const std::vector<std::vector<std::size_t>> discards = adopt_discards(steps);
  std::vector<bool> is_adopted(steps.size());
  for (const std::vector<std::size_t>& each : discards) {
    for (const std::size_t discard : each) is_adopted[discard] = true;
  }
  std::unordered_set<const data*> written_outside;
  for (const run_candidate& step : steps) {
    for (const use& each : step.group || step.is_discard ? std::span<const use>() : step.uses) {
      if (each.how != mode::read) written_outside.insert(each.target);
    }
  }

  std::vector<std::vector<std::size_t>> planned;
  std::map<std::size_t, open_run> open;
  const auto close = [&](open_run& run) {
    if (run.tasks > 1) {
      planned.push_back(std::move(run.steps));
    } else {
      for (const std::size_t index : run.steps) planned.push_back({index});
    }
  };
  for (std::size_t index = 0; index != steps.size(); ++index) {
    if (is_adopted[index]) continue;
    const run_candidate& step = steps[index];
    // Tasks that need nothing from outside are not made to wait for a CPU or a message.
    const bool waits = std::ranges::any_of(step.uses, [&](const use& each) {
      return each.how != mode::write && written_outside.contains(each.target);
    });
    for (auto each = open.begin(); each != open.end();) {
      open_run& run = each->second;
      const bool ends = each->first != step.group ? run.conflicts_with(step)
                                                  : run.clashes_with(step) || !run.has_room_for(step) ||
                                                        (waits && !run.waits_for_others);
      if (ends) close(run);
      each = ends ? open.erase(each) : std::next(each);
    }
    if (!step.group) {
      planned.push_back({index});
      continue;
    }
    open_run& run = open[*step.group];
    for (const std::size_t discard : discards[index]) run.add(discard, steps[discard]);
    run.add(index, step);
    run.waits_for_others = run.waits_for_others || waits;
  }
  for (auto& [group, run] : open) close(run);
  return planned;
}

}  // namespace sidus::detail
