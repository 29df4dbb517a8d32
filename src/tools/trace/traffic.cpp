// The data that travelled in a run: between which ranks, in which handles, and for which tasks.

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "tools/trace/analysis.hpp"

namespace sidus::detail::traces {
namespace {

template <class Key, class Total, class Size>
std::vector<Total> largest_first(std::map<Key, Total> totals, Size size) {
  std::vector<Total> list;
  list.reserve(totals.size());
  for (auto& [key, total] : totals) list.push_back(std::move(total));
  std::ranges::stable_sort(list, std::greater(), size);
  return list;
}

std::vector<traffic_total> total_by_ranks(const traced_run& run) {
  std::map<std::pair<item, item>, traffic_total> pairs;
  for (const traced_message& message : run.messages) {
    traffic_total& total =
        pairs.try_emplace({message.from, message.to}, traffic_total{message.from, message.to}).first->second;
    ++total.messages;
    total.bytes += static_cast<std::uint64_t>(message.bytes);
  }
  return largest_first(std::move(pairs), &traffic_total::bytes);
}

/// "A" for the tile "A(1,0)" or the piece "A[3]".
std::string whole_of(const std::string& name) {
  const std::size_t index = name.find_first_of("([", name.find_last_not_of("()[]0123456789, ") + 1);
  return index != 0 && (name.ends_with(')') || name.ends_with(']')) ? name.substr(0, index) : name;
}

std::vector<handle_traffic> total_by_handle(const traced_run& run) {
  std::map<std::string, handle_traffic> handles;
  const auto total_of = [&](const std::string& name) -> handle_traffic& {
    return handles.try_emplace(name, handle_traffic{name}).first->second;
  };
  for (const traced_message& message : run.messages) {
    const std::string name = whole_of(run.texts[message.name]);
    handle_traffic& total =
        total_of(name.empty() && message.tag ? fmt::format("tag {}", *message.tag) : name);
    ++total.messages;
    total.message_bytes += static_cast<std::uint64_t>(message.bytes);
  }
  for (const traced_copy& copy : run.copies) {
    handle_traffic& total = total_of(whole_of(run.texts[copy.name]));
    ++total.copies;
    total.copy_bytes += static_cast<std::uint64_t>(copy.bytes);
  }
  return largest_first(std::move(handles),
                       [](const handle_traffic& each) { return each.message_bytes + each.copy_bytes; });
}

/// For each node, the earliest submitted of the program's tasks that follow it on its rank.
std::vector<item> first_successors(const traced_run& run) {
  std::vector<item> first(run.nodes.size(), no_item);
  for (const auto [later, earlier] : run.edges) {
    const traced_node& task = run.nodes[later];
    if (!run.site_of(task).is_programs || task.rank != run.nodes[earlier].rank) continue;
    if (first[earlier] == no_item || task.submitted < run.nodes[first[earlier]].submitted)
      first[earlier] = later;
  }
  return first;
}

std::vector<task_traffic> total_by_task(const traced_run& run) {
  if (run.messages.empty()) return {};
  const std::vector<item> successors = first_successors(run);
  std::map<item, task_traffic> tasks;
  for (const traced_message& message : run.messages) {
    if (message.receive == no_item || successors[message.receive] == no_item) continue;
    const traced_node& user = run.nodes[successors[message.receive]];
    task_traffic& total = tasks.try_emplace(run.site_of(user).name, task_traffic{user.origin}).first->second;
    ++total.messages;
    total.bytes += static_cast<std::uint64_t>(message.bytes);
  }
  return largest_first(std::move(tasks), &task_traffic::bytes);
}

}  // namespace

void total_traffic(const traced_run& run, analysis& found) {
  found.traffic = total_by_ranks(run);
  found.traffic_by_handle = total_by_handle(run);
  found.traffic_by_task = total_by_task(run);
  for (const traffic_total& pair : found.traffic) found.message_bytes += pair.bytes;
}

}  // namespace sidus::detail::traces
