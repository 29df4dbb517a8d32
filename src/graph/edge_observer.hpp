#pragma once

#include "graph/node.hpp"

namespace sidus::detail {

/// Hears of each ordering between two nodes, even if the earlier is over and no edge is needed.
class edge_observer {
 public:
  /// While there is an observer, a resource forgets no reader until it has this many.
  static constexpr std::size_t remembered_readers = 65536;

  /// On the thread that links `later`, which may hold its resources' locks.
  virtual void ordered(task_ref earlier, task_ref later) noexcept = 0;

 protected:
  ~edge_observer() = default;
};

}  // namespace sidus::detail
