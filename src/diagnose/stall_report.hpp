#pragma once

// What a stalled wait prints, and the hook through which each part of the runtime adds to it.
//
// Nothing is recorded while tasks flow. When a wait stalls, every `stall_reporter` is asked what it holds
// back, and the report follows the graph's edges from there to what the program is waiting for. A layer that
// holds nodes, or knows any other reason why nothing moves, keeps a reporter for as long as it lives:
//
//     stall_reporter reporter_{runtime.stalls(), [this](stall_report& report) {
//       const std::lock_guard held(lock_);
//       if (paused_) report.note("the runtime is paused");
//       for (auto& [tag, task] : waiting_)
//         report.cause(ref_to(*task), fmt::format("{} waits for tag {}", describe_node(*task), tag));
//     }};
//
// The function runs on the waiting thread, while any other thread may wake up. It may take the layer's own
// locks, provided that no thread waits, or makes or ends a reporter, while holding them. It must not submit
// or wait.

#include <string>
#include <string_view>
#include <vector>

#include "graph/node.hpp"

namespace sidus::detail {

/// `task "solve" (main.cpp:41), which reads "A" and writes "x"`. The caller keeps the node from starting, or
/// holds it.
[[nodiscard]] SIDUS_INTERNAL std::string describe_node(node& held);
[[nodiscard]] SIDUS_INTERNAL std::string_view verb_of(node_access access);

class SIDUS_INTERNAL stall_report {
 public:
  /// A line of its own.
  void note(std::string text) { causes_.push_back({{}, std::move(text)}); }
  /// A node that waits for something outside the graph, and a sentence that says for what. The report adds
  /// what is behind it. The node may end at any moment after the call.
  void cause(task_ref held, std::string text) { causes_.push_back({held, std::move(text)}); }

  /// The causes that hold up `awaited` come first. It may be null.
  [[nodiscard]] std::vector<std::string> lines(task_ref awaited) const;

  /// The nodes that were given to `cause`.
  [[nodiscard]] std::vector<task_ref> held_nodes() const {
    std::vector<task_ref> nodes;
    for (const entry& each : causes_) {
      if (each.held.block != nullptr) nodes.push_back(each.held);
    }
    return nodes;
  }

 private:
  struct entry {
    task_ref held;
    std::string text;
  };
  std::vector<entry> causes_;
};

}  // namespace sidus::detail
