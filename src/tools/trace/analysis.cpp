// The totals of a run, and its critical path.

#include "tools/trace/analysis.hpp"

#include <algorithm>
#include <functional>

namespace sidus::detail::traces {
namespace {

double time_of(const traced_node& node) {
  return node.track != no_item ? static_cast<double>(node.length()) : 0;
}

void count_tasks(const traced_run& run, analysis& found) {
  found.ranks.resize(run.ranks.size());
  for (item which = 0; which != run.nodes.size(); ++which) {
    const traced_node& node = run.nodes[which];
    found.ranks[node.rank].work += time_of(node);
    if (node.track != no_item && !node.finished) found.interrupted.push_back(which);
    if (!run.site_of(node).is_programs || node.is_continued) continue;
    ++found.tasks;
    ++found.ranks[node.rank].tasks;
    found.failed += node.failed ? 1 : 0;
    found.unfinished += node.finished ? 0 : 1;
  }
}

void find_critical_path(const traced_run& run, analysis& found) {
  std::vector<double> longest(run.nodes.size());
  std::vector<item> before(run.nodes.size(), no_item);
  item last = no_item;
  for (const item node : run.order) {
    for (const traced_edge& edge : run.edges_into(node)) {
      if (longest[edge.earlier] <= longest[node]) continue;
      longest[node] = longest[edge.earlier];
      before[node] = edge.earlier;
    }
    longest[node] += time_of(run.nodes[node]);
    if (longest[node] <= found.critical_time) continue;
    found.critical_time = longest[node];
    last = node;
  }
  for (; last != no_item; last = before[last]) {
    if (run.nodes[last].track != no_item) found.critical_path.push_back(last);
  }
  std::ranges::reverse(found.critical_path);
}

void total_kernels(const traced_run& run, analysis& found) {
  struct group {
    kernel_total total;
    std::vector<item> members;
  };
  std::map<std::pair<item, std::string_view>, group> by_name;
  for (const timeline_track& track : run.tracks) {
    if (!track.holds_tasks()) continue;
    const char* processor = run.processor_of(track);
    instant free_since = 0;
    for (const item which : track.items) {
      const traced_node& task = run.nodes[which];
      auto& [total, members] = by_name[{run.site_of(task).name, processor}];
      if (members.empty()) total = {run.site_of(task).name, task.origin, processor, track.memory != 0};
      members.push_back(which);
      ++total.tasks;
      total.time += time_of(task);
      total.longest = std::max(total.longest, task.length());
      total.delay += static_cast<double>(task.begin - std::max(task.ready, free_since));
      free_since = task.end;
    }
  }
  std::vector<group*> groups;
  groups.reserve(by_name.size());
  for (auto& [key, each] : by_name) groups.push_back(&each);
  std::ranges::stable_sort(groups, std::greater(), [](const group* each) { return each->total.time; });

  found.kernel_of.assign(run.nodes.size(), no_item);
  for (group* each : groups) {
    const auto middle = each->members.begin() + std::ssize(each->members) / 2;
    std::ranges::nth_element(each->members, middle, {},
                             [&](item which) { return run.nodes[which].length(); });
    each->total.median = run.nodes[*middle].length();
    for (const item which : each->members) found.kernel_of[which] = static_cast<item>(found.kernels.size());
    found.kernels.push_back(each->total);
  }
  for (const item which : found.critical_path) {
    kernel_total& total = found.kernels[found.kernel_of[which]];
    ++total.tasks_on_path;
    total.time_on_path += time_of(run.nodes[which]);
  }
}

void total_memories(const traced_run& run, analysis& found) {
  std::map<std::pair<item, std::uint8_t>, memory_total> memories;
  std::map<const memory_total*, std::uint64_t> balances;
  for (item rank = 0; rank != run.ranks.size(); ++rank) {
    for (const auto& [memory, about] : run.ranks[rank].about.memories)
      memories[{rank, memory}].budget = static_cast<std::uint64_t>(about.budget);
  }
  for (const memory_change& change : run.memory_changes) {
    memory_total& total = memories[{change.rank, change.memory}];
    // If a thread's events are missing, more may be given back than was taken.
    const auto balance =
        static_cast<std::int64_t>(balances[&total] += static_cast<std::uint64_t>(change.bytes));
    const auto level = static_cast<std::uint64_t>(std::max<std::int64_t>(balance, 0));
    total.levels.emplace_back(change.at, level);
    total.peak = std::max(total.peak, level);
  }
  for (const traced_copy& copy : run.copies) {
    const auto bytes = static_cast<std::uint64_t>(copy.bytes);
    found.copy_bytes += bytes;
    if (copy.to != 0) memories[{copy.rank, copy.to}].bytes_in += bytes;
    if (copy.from != 0) memories[{copy.rank, copy.from}].bytes_out += bytes;
  }
  for (const traced_eviction& eviction : run.evictions)
    memories[{eviction.rank, eviction.memory}].evictions += eviction.is_gone ? 1 : 0;
  for (auto& [key, total] : memories) {
    std::tie(total.rank, total.memory) = key;
    found.memories.push_back(std::move(total));
  }
}

}  // namespace

analysis analyse(const traced_run& run) {
  analysis found;
  count_tasks(run, found);
  find_critical_path(run, found);
  total_kernels(run, found);
  total_traffic(run, found);
  total_memories(run, found);
  found.accounts = account_for_time(run, found.critical_time);
  return found;
}

std::vector<time_use> time_account::losses() const {
  std::vector<time_use> all;
  for (std::size_t use = 1; use != time_uses; ++use) all.push_back(static_cast<time_use>(use));
  std::ranges::stable_sort(all, std::greater(), [this](time_use use) { return share(use); });
  return all;
}

}  // namespace sidus::detail::traces
