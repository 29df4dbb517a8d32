#include "tools/trace/holdups.hpp"

#include <algorithm>

namespace sidus::detail::traces {
namespace {

class holdup_walk {
 public:
  explicit holdup_walk(const traced_run& run)
      : run_(run),
        now_(run.length),
        visited_(run.nodes.size()),
        carries_(run.nodes.size()),
        endings_(run.ranks.size()) {
    for (const traced_message& message : run.messages) {
      for (const item node : {message.send, message.receive}) {
        if (node != no_item) carries_[node] = true;
      }
    }
    for (const traced_wait& wait : run.waits) {
      if (wait.length() != 0) waits_[{wait.rank, wait.thread}].push_back(&wait);
    }
    for (const timeline_track& track : run.tracks) {
      if (track.what == timeline_track::role::cpu) workers_[{track.rank, track.thread}] = &track;
    }
    for (item node = 0; node != run.nodes.size(); ++node) {
      if (run.nodes[node].ready < run.nodes[node].end) all_endings_.emplace_back(run.nodes[node].end, node);
    }
    std::ranges::sort(all_endings_);
    for (const auto& ending : all_endings_) endings_[run.nodes[ending.second].rank].push_back(ending);
  }

  std::vector<holdup> walk() && {
    item node = last_to_end(all_endings_, run_.length);
    if (node != no_item) blame(run_.nodes[node].end, time_use::transfers);
    while (node != no_item && !visited_[node]) node = step(node);
    blame(0, time_use::submission);
    std::ranges::reverse(found_);
    return std::move(found_);
  }

 private:
  using ending_list = std::vector<std::pair<instant, item>>;

  void blame(instant from, time_use cause, item queued = no_item) {
    if (from < now_) found_.push_back({now_ = from, cause, queued});
  }

  static item last_to_end(const ending_list& endings, instant until) {
    const auto after = std::ranges::upper_bound(endings, std::pair(until, no_item));
    return after != endings.begin() ? std::prev(after)->second : no_item;
  }

  /// Explains the time back to when the node was ready, and returns the node to go on with.
  item step(item which) {
    visited_[which] = true;
    const traced_node& node = run_.nodes[which];
    if (node.track != no_item) blame(node.begin, time_use::critical_path);
    const std::string& name = run_.name_of(node);
    const bool is_held_by_program =
        !run_.site_of(node).is_programs &&
        (name.find("acquire") != std::string::npos || name.starts_with(trace_format::event_prefix) ||
         name == trace_format::pause_name);
    if (carries_[which] || is_held_by_program) {
      blame(node.ready, is_held_by_program ? time_use::submission : time_use::transfers);
    } else {
      blame(node.ready, time_use::scheduling, which);
    }

    item latest = no_item;
    instant latest_at = node.submitted;
    for (const traced_edge& edge : run_.edges_into(which)) {
      const traced_node& earlier = run_.nodes[edge.earlier];
      const instant at = earlier.rank != node.rank ? earlier.ready : earlier.end;
      if (at >= latest_at) std::tie(latest, latest_at) = std::pair(edge.earlier, at);
    }
    return latest != no_item ? latest : follow_program(node);
  }

  /// Goes back along the thread that submitted a node, until it was waiting for another.
  item follow_program(const traced_node& submitted) {
    std::vector<const traced_wait*>& waits = waits_[{submitted.rank, submitted.thread}];
    // The walk only goes back in time, so a wait that it has passed is of no more use.
    for (; !waits.empty(); waits.pop_back()) {
      const traced_wait& wait = *waits.back();
      if (wait.end > now_) continue;
      const item awaited = last_to_end(wait.for_other_ranks ? all_endings_ : endings_[wait.rank], wait.end);
      const bool was_news = awaited != no_item && run_.nodes[awaited].end > wait.begin && !visited_[awaited];
      blame(was_news ? run_.nodes[awaited].end : wait.begin, time_use::submission);
      if (was_news) return awaited;
    }
    return submitting_task(submitted);
  }

  /// A task's body may have submitted it.
  item submitting_task(const traced_node& submitted) {
    const auto track = workers_.find({submitted.rank, submitted.thread});
    if (track == workers_.end()) return no_item;
    const std::vector<item>& tasks = track->second->items;
    const auto after =
        std::ranges::upper_bound(tasks, now_, {}, [&](item task) { return run_.nodes[task].begin; });
    return after != tasks.begin() ? *std::prev(after) : no_item;
  }

  const traced_run& run_;
  instant now_;
  std::vector<bool> visited_;
  /// Whether a node sends or receives.
  std::vector<bool> carries_;
  ending_list all_endings_;
  std::vector<ending_list> endings_;
  std::map<std::pair<item, std::uint32_t>, std::vector<const traced_wait*>> waits_;
  std::map<std::pair<item, std::uint32_t>, const timeline_track*> workers_;
  std::vector<holdup> found_;
};

}  // namespace

std::vector<holdup> trace_holdups(const traced_run& run) { return holdup_walk(run).walk(); }

}  // namespace sidus::detail::traces
