// What the C interface adds to a stall report: tasks that tags and declared edges hold back.
//
// An edge knows only its successor, so the report walks from every predecessor that has not ended.

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include <fmt/format.h>

#include "starpu/tasks/job.hpp"
#include "starpu/tasks/labels.hpp"
#include "starpu/tasks/subsystems.hpp"
#include "starpu/tasks/tags.hpp"

namespace sidus::detail::capi {
namespace {

struct obstacle {
  /// False if only the program can set it going. Those are the likely mistakes, so they come first.
  bool is_submitted;
  std::string text;

  [[nodiscard]] bool comes_before(const obstacle& other) const {
    return std::tie(is_submitted, text) < std::tie(other.is_submitted, other.text);
  }
};

obstacle in_words(std::vector<obstacle> all, const char* otherwise) {
  constexpr std::size_t shown = 4;
  if (all.empty()) return {false, otherwise};
  std::ranges::sort(all, &obstacle::comes_before);
  obstacle joined = all.front();
  for (std::size_t at = 1; at != std::min(all.size(), shown); ++at)
    joined.text += ", and for " + all[at].text;
  if (all.size() > shown) joined.text += fmt::format(", and for {} more", all.size() - shown);
  return joined;
}

obstacle as_obstacle(job& earlier) {
  const label name = label_of(earlier.task);
  const bool is_submitted = earlier.was_submitted || earlier.task.status != STARPU_TASK_INIT;
  return {is_submitted, fmt::format("task \"{}\"{}{}", name.text, describe_site(name.where),
                                    is_submitted ? "" : ", which has not been submitted")};
}

/// Under `edges_lock`.
class edge_survey {
 public:
  explicit edge_survey(stall_report& report) : report_(report) {
    for_each_open_tag([&](const open_tag& tag) {
      const obstacle named{
          tag.has_task, fmt::format("tag {}{}", tag.id, tag.has_task ? "" : ", which no submitted task has")};
      if (tag.is_awaited) report_.note("a thread waits for " + named.text);
      follow(tag.end, named);
    });
    for (job* each : jobs_with_edges()) {
      if (!each->is_over) follow(each->ended, as_obstacle(*each));
    }
  }

  void report_stall() {
    for (const gate* closed : closed_gates()) {
      for (const barrier* each : closed->waiting) add_gated(job_of(each->task), *closed);
    }
    for (job* each : jobs_with_edges()) {
      if (each->end.hold) add_unended(*each);
      if (each->is_awaited && each->self == nullptr && !each->is_over)
        report_.note("a thread waits for " + as_obstacle(*each).text);
    }
    std::ranges::sort(held_, &obstacle::comes_before, &held_task::why);
    for (held_task& each : held_) report_.cause(each.task, std::move(each.why.text));
  }

 private:
  struct held_task {
    task_ref task;
    obstacle why;
  };

  void follow(const signal& end, const obstacle& named) {
    for (const auto& group : end.successors) {
      if (group->opens != nullptr && !group->opens->waiting.empty()) of_gate_[group->opens].push_back(named);
      if (group->ends != nullptr) of_end_[group->ends].push_back(named);
    }
  }

  void add_gated(job& waiting, const gate& closed) {
    const bool is_for_tasks = &closed == &waiting.predecessors;
    obstacle why = in_words(of_gate_[&closed],
                            is_for_tasks ? "a task that was destroyed, or that must be submitted again"
                                         : "a tag that was removed, or that must be restarted");
    why.text =
        fmt::format("{}{} waits for {}", describe_node(*waiting.self),
                    waiting.task.use_tag ? fmt::format(" (tag {})", waiting.task.tag_id) : "", why.text);
    held_.push_back({ref_to(*waiting.self), std::move(why)});
  }

  void add_unended(job& ending) {
    obstacle why = in_words(of_end_[&ending.end], "starpu_task_end_dep_release");
    why.text = fmt::format("{} has run, but its end waits for {}", describe_node(*ending.self), why.text);
    // A report cannot follow the edges of a node that went to a device.
    const bool is_issued = (ending.self->state.load() & node_state::issued) != 0;
    held_.push_back({is_issued ? task_ref{} : ref_to(*ending.self), std::move(why)});
  }

  stall_report& report_;
  std::unordered_map<const gate*, std::vector<obstacle>> of_gate_;
  std::unordered_map<const barrier*, std::vector<obstacle>> of_end_;
  std::vector<held_task> held_;
};

/// A plain pointer, since a program may exit without shutting down.
stall_reporter* edges_reporter = nullptr;

}  // namespace

void start_edge_reports(session& now) {
  edges_reporter = new stall_reporter(now.runtime->stalls(), [](stall_report& report) {
    const std::lock_guard held(edges_lock());
    edge_survey(report).report_stall();
  });
}

void stop_edge_reports(session& /*now*/) { delete std::exchange(edges_reporter, nullptr); }

}  // namespace sidus::detail::capi
