#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/ordering.hpp"

namespace sidus::detail {

/// Works out which nodes would run if some parked ones did, and nothing else happened. None of them can
/// finish meanwhile, since they are all behind a parked node.
class dry_run {
 public:
  /// Calls `visit(node, is_leaf)` for the parked node and for each that it unblocks, until that returns
  /// false. A leaf is a node that nothing follows but the ends of handles.
  template <class Visit>
  void start(node& parked, Visit visit) {
    for (std::vector<node*> ready{&parked}; !ready.empty();) {
      node& task = *ready.back();
      ready.pop_back();
      bool is_leaf = true;
      current_edges(task).for_each([&](edge out) {
        node& successor = out.successor();
        is_leaf = is_leaf && successor.is(node_kind::release);
        const auto [at, is_new] = blocked_.try_emplace(&successor);
        if (is_new) {
          at->second.unfinished = successor.blockers.load(std::memory_order_acquire) / one_unfinished -
                                  (out.runs_ahead() ? 1 : 0);
        }
        at->second.predecessors.push_back(&task);
        if (--at->second.unfinished == 0) ready.push_back(&successor);
      });
      if (!visit(task, is_leaf)) return;
    }
  }

  /// Calls `visit` for a node that has run, and for its ancestors, leaving out those of earlier calls.
  template <class Visit>
  void trace_back(node& from, Visit visit) {
    for (std::vector<node*> left{&from}; !left.empty();) {
      node& task = *left.back();
      left.pop_back();
      record& known = blocked_[&task];
      if (std::exchange(known.is_traced, true)) continue;
      visit(task);
      left.insert(left.end(), known.predecessors.begin(), known.predecessors.end());
    }
  }

 private:
  struct record {
    std::uint64_t unfinished = 0;
    std::vector<node*> predecessors;
    bool is_traced = false;
  };
  std::unordered_map<node*, record> blocked_;
};

}  // namespace sidus::detail
