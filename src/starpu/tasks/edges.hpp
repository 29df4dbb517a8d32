#pragma once

// The edges that a C program declares, between tasks and between tags.
//
// They outlast a submission, so that a graph can be run again, and so they are not the engine's edges. They
// only count, and end the engine's holds on nodes. A declaration makes a group, which counts its
// predecessors' ends and fills once for each round of them. A gate opens, once, when all its groups have
// filled. All of it is under `edges_lock`.

#include <starpu.h>

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_set>
#include <vector>

#include "exec/node_hold.hpp"

namespace sidus::detail::capi {

[[nodiscard]] std::mutex& edges_lock();

/// Holds that are to end. The caller declares this before it takes `edges_lock`, so that they end after that.
using freed_holds = std::vector<node_hold>;

/// Where a task's node stops, before its start or before its end, until all that it misses has come.
struct barrier {
  /// What `missing` is at a start that the task has passed, or has yet to be submitted to.
  static constexpr int passed = -1;

  barrier(starpu_task& owner, int initially) : task(owner), missing(initially) {}

  /// For a start. Marks it as passed, unless something is missing. It needs no lock.
  [[nodiscard]] bool try_pass();
  /// Returns false, and changes nothing, if the task has passed.
  [[nodiscard]] bool add_missing();
  /// One of the things that it misses has come.
  void release(freed_holds& freed);

  starpu_task& task;
  /// It falls only under the lock, but a node that misses nothing passes without that.
  std::atomic<int> missing;
  /// Set from when the node stops here until it misses nothing.
  std::optional<node_hold> hold;
  /// The node that stopped here, until it comes back to pass. Only the node's holder changes it.
  node* stopped = nullptr;
  /// For a trace: the task's node.
  task_ref traced{};

  // For turns.hpp.
  bool has_lent = false;
  std::list<barrier*>::iterator place_among_stopped{};
};

struct gate;

struct edge_group {
  /// Both are null once the successor is gone. The second is for an edge into a task's end.
  gate* opens;
  barrier* ends;
  int size;
  int remaining;
};

struct gate {
  gate() = default;
  ~gate() { clear(); }
  gate(const gate&) = delete;
  gate& operator=(const gate&) = delete;

  /// Adds a group for this many predecessors.
  [[nodiscard]] std::shared_ptr<edge_group> add_group(unsigned size);
  /// Returns false if the gate is closed. It then releases the barrier when it opens.
  [[nodiscard]] bool pass(barrier& arriving);
  void fill(freed_holds& freed);
  void clear();

  /// The job's task, or the last one that was submitted with the tag; or null.
  starpu_task* task = nullptr;
  std::vector<std::shared_ptr<edge_group>> groups;
  std::size_t filled = 0;
  std::vector<barrier*> waiting;
  /// For a trace: the nodes whose ends have been counted since it last opened.
  std::vector<task_ref> heard;
};

/// The end of a task or of a tag.
struct signal {
  /// Adds an edge to the group, and counts it at once if this end `has_come`.
  void add_successor(const std::shared_ptr<edge_group>& group, bool has_come, freed_holds& freed);
  void fire(freed_holds& freed);

  std::vector<std::shared_ptr<edge_group>> successors;
  /// The node whose end it stands for. It is set only if there is a trace.
  task_ref source{};
};

/// The gates at which a task waits.
[[nodiscard]] const std::unordered_set<gate*>& closed_gates();
/// Takes all the tasks out of those, and returns their barriers, once for each gate. The caller releases
/// them.
[[nodiscard]] std::vector<barrier*> empty_closed_gates();

}  // namespace sidus::detail::capi
