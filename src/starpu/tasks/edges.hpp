#pragma once

// The edges that a C program declares, between tasks and between tags.
//
// They outlast a submission, so that a graph can be run again. A declaration makes a group, which counts its
// predecessors' ends and fills once for each round of them. A gate opens, once, when all its groups have
// filled. All of it is under `edges_lock`.

#include <starpu.h>

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_set>
#include <vector>

#include "graph/node.hpp"

namespace sidus::detail::capi {

struct job;
struct gate;

[[nodiscard]] std::mutex& edges_lock();

struct edge_group {
  /// Both are null once the successor is gone. The second is for an edge into a task's end.
  gate* opens;
  job* ends;
  int size;
  int remaining;
};

/// What an end has set free. The caller gives it to `resume` once it has dropped the lock.
struct freed {
  std::vector<job*> started;
  std::vector<job*> ended;
};
void resume(const freed& jobs);

struct gate {
  gate() = default;
  ~gate() { clear(); }
  gate(const gate&) = delete;
  gate& operator=(const gate&) = delete;

  /// Returns false if the job must wait.
  [[nodiscard]] bool pass(job& arriving);
  void fill(freed& jobs);
  void clear();

  /// The job's task, or the last one that was submitted with the tag; or null.
  starpu_task* task = nullptr;
  std::vector<std::shared_ptr<edge_group>> groups;
  std::size_t filled = 0;
  std::vector<job*> waiting;
  /// For a trace: the nodes whose ends have been counted since it last opened.
  std::vector<task_ref> heard;
};

struct signal {
  void fire(freed& jobs);

  std::vector<std::shared_ptr<edge_group>> successors;
  /// The node whose end it stands for. It is set only if there is a trace.
  task_ref source{};
};

void count_end(edge_group& group, const signal& ended, freed& jobs);

// For a job's submission and its end, under the lock.
[[nodiscard]] bool pass_tag(job& fresh);
void finish_tag(const job& over, freed& jobs);
[[nodiscard]] bool pass_predecessors(job& fresh);

/// Under the lock: the jobs that wait at a gate. Their places are given up if `take` is set.
[[nodiscard]] std::vector<job*> gated_jobs(bool take);
[[nodiscard]] const std::unordered_set<gate*>& closed_gates();

// For stall reports, under the lock.
/// The jobs that have a declared successor or a held end, or were awaited before their submission.
[[nodiscard]] std::span<job* const> jobs_with_edges();
void list_job(job& linked);
void unlist_job(job& ending);
struct open_tag {
  starpu_tag_t id;
  const signal& end;
  bool has_task;
  bool is_awaited;
};
/// Visits the tags that are not done.
void for_each_open_tag(const std::function<void(const open_tag&)>& visit);

/// Null if the tag has never been mentioned.
[[nodiscard]] const signal* end_of_tag(starpu_tag_t id);
void forget_task_of_tag(const starpu_task& task);
/// Takes the lock itself.
void forget_tags();

}  // namespace sidus::detail::capi
