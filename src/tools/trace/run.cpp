// Makes a run consistent. Any record may be missing, and the times of devices and of other hosts are
// estimates.

#include "tools/trace/run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

#include "driver/device_kinds.hpp"

namespace sidus::detail::traces {
namespace {

interval span_of_work(const traced_run& run, instant last_event) {
  interval work{std::numeric_limits<instant>::max(), never};
  const auto cover = [&](instant moment) {
    if (moment != never) work = {std::min(work.begin, moment), std::max(work.end, moment)};
  };
  for (const traced_node& node : run.nodes) {
    if (node.track == no_item && !run.site_of(node).is_programs) continue;
    for (const instant moment : {node.submitted, node.issued, node.finished ? node.end : last_event})
      cover(moment);
  }
  for (const traced_copy& copy : run.copies) {
    cover(copy.begin);
    cover(copy.end);
  }
  for (const traced_message& message : run.messages) {
    cover(message.begin);
    cover(message.arrived ? message.end : last_event);
  }
  return work.end == never ? interval{0, 0} : work;
}

void count_from_start(traced_run& run, interval work) {
  run.length = work.length();
  const auto move = [&](instant& moment) {
    if (moment != never) moment = std::clamp(moment, work.begin, work.end) - work.begin;
  };
  const auto move_both = [&](interval& when) {
    if (when.end == never) when.end = work.end;
    move(when.begin);
    move(when.end);
    when.end = std::max(when.begin, when.end);
  };
  for (traced_node& node : run.nodes) {
    move(node.submitted);
    move(node.issued);
    move_both(node);
    if (node.track == no_item) node.begin = never;
  }
  std::ranges::for_each(run.copies, move_both);
  std::ranges::for_each(run.messages, move_both);
  std::ranges::for_each(run.waits, move_both);
  std::ranges::stable_sort(run.evictions, {}, &traced_eviction::at);
  std::ranges::stable_sort(run.memory_changes, {}, &memory_change::at);
  for (traced_eviction& eviction : run.evictions) move(eviction.at);
  for (memory_change& change : run.memory_changes) move(change.at);
}

/// Of the tasks that a stream had not finished, only the first can have been running.
void drop_waiting_tasks(traced_run& run, timeline_track& track) {
  instant free_at = 0;
  bool is_stuck = false;
  std::erase_if(track.items, [&](item which) {
    traced_node& task = run.nodes[which];
    const bool is_open = !task.finished && !task.timed_by_device;
    if (is_open && std::exchange(is_stuck, true)) {
      task.track = no_item;
      task.begin = never;
      return true;
    }
    if (is_open) task.begin = std::max(task.begin, free_at);
    free_at = task.end;
    return false;
  });
}

/// A device's work may have been placed too late, but not too early, so overlaps are resolved backwards.
void remove_overlaps(traced_run& run, const timeline_track& track) {
  instant limit = run.length;
  for (auto which = track.items.rbegin(); which != track.items.rend(); ++which) {
    auto& when = const_cast<interval&>(run.interval_of(track, *which));
    const instant earliest = track.holds_tasks() ? run.nodes[*which].issued : 0;
    const instant end = std::min(when.end, limit);
    when = {std::min(std::max(end - when.length(), earliest), end), end};
    limit = when.begin;
  }
}

std::string name_of_track(const traced_run& run, const timeline_track& track, int among_its_kind) {
  const std::string device = run.memory_name(track.rank, track.memory);
  const std::string ordinal = among_its_kind == 1 ? "" : fmt::format(" {}", among_its_kind);
  switch (track.what) {
    case timeline_track::role::program: return "program" + ordinal;
    case timeline_track::role::cpu: return fmt::format("CPU {}", track.number);
    case timeline_track::role::stream: return fmt::format("{} stream {}", device, track.number);
    case timeline_track::role::copies_in: return device + " copies in";
    case timeline_track::role::copies_out: return device + " copies out";
    default: return "disk" + ordinal;
  }
}

void arrange_tracks(traced_run& run) {
  std::ranges::sort(run.tracks, {}, [](const timeline_track& track) {
    return std::tuple(track.rank, track.memory, track.what, track.number);
  });
  int among_its_kind = 0;
  for (item row = 0; row != run.tracks.size(); ++row) {
    timeline_track& track = run.tracks[row];
    const bool follows =
        row != 0 && run.tracks[row - 1].rank == track.rank && run.tracks[row - 1].what == track.what;
    among_its_kind = follows ? among_its_kind + 1 : 1;
    track.name = name_of_track(run, track, among_its_kind);
    if (track.holds_tasks()) {
      drop_waiting_tasks(run, track);
      for (const item which : track.items) run.nodes[which].track = row;
    }
    remove_overlaps(run, track);
    if (track.what == timeline_track::role::program)
      std::erase_if(track.items, [&](item which) { return run.waits[which].length() == 0; });
  }
}

/// An eviction explains the next copy of its handle out of that memory, or back into it.
void find_copies_for_eviction(traced_run& run) {
  std::vector<traced_copy*> copies;
  copies.reserve(run.copies.size());
  for (traced_copy& copy : run.copies) copies.push_back(&copy);
  std::ranges::stable_sort(copies, {}, &interval::end);
  std::set<std::tuple<item, std::uint8_t, std::uint64_t, bool>> unexplained;
  std::map<std::pair<item, std::uint64_t>, item> names;
  auto next = run.evictions.begin();
  for (traced_copy* copy : copies) {
    for (; next != run.evictions.end() && next->at <= copy->end; ++next)
      unexplained.emplace(next->rank, next->memory, next->handle, next->is_gone);
    // A new handle may have the address of one that has ended.
    const bool is_same =
        std::exchange(names.try_emplace({copy->rank, copy->handle}, copy->name).first->second, copy->name) ==
        copy->name;
    const bool inward = copy->to != 0;
    const bool follows =
        unexplained.erase({copy->rank, inward ? copy->to : copy->from, copy->handle, inward}) != 0;
    copy->for_eviction =
        (follows && is_same) || copy->from == trace_format::disk || copy->to == trace_format::disk;
  }
}

/// A task that was submitted before a pause ended, and that started afterwards, has waited for it.
void add_edges_from_pauses(traced_run& run) {
  std::vector<std::tuple<item, instant, item>> pauses;
  for (item which = 0; which != run.nodes.size(); ++which) {
    const traced_node& node = run.nodes[which];
    if (!run.site_of(node).is_programs && run.name_of(node) == trace_format::pause_name)
      pauses.emplace_back(node.rank, node.end, which);
  }
  std::ranges::sort(pauses);
  for (item which = 0; !pauses.empty() && which != run.nodes.size(); ++which) {
    const traced_node& task = run.nodes[which];
    const auto later = std::ranges::upper_bound(pauses, std::tuple(task.rank, task.issued, no_item));
    if (task.track == no_item || later == pauses.begin()) continue;
    if (const auto [rank, end, pause] = *std::prev(later); rank == task.rank && task.submitted < end)
      run.edges.push_back({which, pause});
  }
}

void index_edges(traced_run& run) {
  for (const traced_message& message : run.messages) {
    if (message.send != no_item && message.receive != no_item)
      run.edges.push_back({message.receive, message.send});
  }
  std::erase_if(run.edges, [](const traced_edge& edge) { return edge.later == edge.earlier; });
  std::ranges::sort(run.edges);
  run.edges.erase(std::unique(run.edges.begin(), run.edges.end()), run.edges.end());
  run.first_edge.assign(run.nodes.size() + 1, 0);
  for (const traced_edge& edge : run.edges) ++run.first_edge[edge.later + 1];
  std::partial_sum(run.first_edge.begin(), run.first_edge.end(), run.first_edge.begin());
}

void order_nodes(traced_run& run) {
  std::vector<item> successors(run.nodes.size());
  for (const traced_edge& edge : run.edges) ++successors[edge.earlier];
  for (item node = 0; node != run.nodes.size(); ++node) {
    if (successors[node] == 0) run.order.push_back(node);
  }
  for (std::size_t next = 0; next != run.order.size(); ++next) {
    for (const traced_edge& edge : run.edges_into(run.order[next])) {
      if (--successors[edge.earlier] == 0) run.order.push_back(edge.earlier);
    }
  }
  std::ranges::reverse(run.order);
}

void find_readiness(traced_run& run) {
  for (traced_node& node : run.nodes) {
    const instant start = node.track != no_item ? node.begin : node.end;
    node.ready = node.submitted = node.submitted == never ? start : std::min(node.submitted, start);
  }
  for (const item which : run.order) {
    traced_node& node = run.nodes[which];
    for (const traced_edge& edge : run.edges_into(which)) {
      // A receive can start as soon as its send can.
      const traced_node& earlier = run.nodes[edge.earlier];
      node.ready = std::max(node.ready, earlier.rank != node.rank ? earlier.ready : earlier.end);
    }
    node.ready = std::min(node.ready, node.track != no_item ? node.begin : node.end);
  }
}

const char* name_of_processor(std::uint32_t trace_number) {
  const auto row = std::ranges::find(accelerator_kinds, trace_number, &device_kind::trace_number);
  return row != accelerator_kinds.end() ? row->name : "device";
}

}  // namespace

void settle(traced_run& run, instant last_event) {
  count_from_start(run, span_of_work(run, last_event));
  arrange_tracks(run);
  find_copies_for_eviction(run);
  add_edges_from_pauses(run);
  index_edges(run);
  order_nodes(run);
  find_readiness(run);
}

std::string traced_run::source_of(const site& submitted_at) const {
  return submitted_at.line == 0 ? "" : fmt::format("{}:{}", texts[submitted_at.file], submitted_at.line);
}

std::string traced_run::memory_name(item rank, std::uint8_t memory) const {
  if (memory == 0) return "host";
  if (memory == trace_format::disk) return "disk";
  const auto& memories = ranks[rank].about.memories;
  const auto found = memories.find(memory);
  if (found == memories.end()) return fmt::format("device {}", memory);
  const auto number = std::count_if(memories.begin(), found,
                                    [&](const auto& each) { return each.second.kind == found->second.kind; });
  return fmt::format("{} {}", name_of_processor(found->second.kind), number);
}

const char* traced_run::processor_of(const timeline_track& track) const {
  if (track.what == timeline_track::role::cpu) return "CPU";
  const auto& memories = ranks[track.rank].about.memories;
  const auto found = memories.find(track.memory);
  return found != memories.end() ? name_of_processor(found->second.kind) : "device";
}

}  // namespace sidus::detail::traces
