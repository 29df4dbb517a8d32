#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "graph/ordering.hpp"

namespace sidus::detail {

class executor;

/// Keeps a node from starting or from finishing, as one more unfinished predecessor would. A copy is another
/// hold. Any thread may end the last, and that routes the node again, so no lock may be held there.
class SIDUS_INTERNAL node_hold {
 public:
  /// For the holder of a ready node, as in `node_gate::admit`. The node is no longer the caller's.
  [[nodiscard]] static node_hold before_start(executor& flow, node& ready);
  /// The same once its work is over, as in `node_gate::may_finish`.
  [[nodiscard]] static node_hold before_finish(executor& flow, node& executed);
  /// On an edge's successor, which something else keeps blocked during the call.
  [[nodiscard]] static node_hold on_successor(executor& flow, edge into);
  /// On a node that is launched and not done. Nothing if it is no longer blocked.
  [[nodiscard]] static std::optional<node_hold> if_blocked(executor& flow, node& task);

  node_hold(const node_hold& other) : flow_(other.flow_), held_(other.held_), amount_(other.amount_) {
    if (held_ != nullptr) held_->blockers.fetch_add(amount_);
  }
  node_hold(node_hold&& other) noexcept
      : flow_(other.flow_), held_(std::exchange(other.held_, nullptr)), amount_(other.amount_) {}
  node_hold& operator=(node_hold other) noexcept {
    std::swap(flow_, other.flow_);
    std::swap(held_, other.held_);
    std::swap(amount_, other.amount_);
    return *this;
  }
  ~node_hold();

 private:
  node_hold(executor& flow, node& held, std::uint64_t amount) : flow_(&flow), held_(&held), amount_(amount) {}

  executor* flow_;
  /// Null once it is moved from.
  node* held_;
  /// Its share of `node::blockers`.
  std::uint64_t amount_;
};

}  // namespace sidus::detail
