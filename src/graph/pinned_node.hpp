#pragma once

#include "graph/ordering.hpp"

namespace sidus::detail {

/// Keeps a node that the caller does not hold from being issued or released, and with that all its successors
/// from starting. It sets the `locked` flag of the node's state, so the node's holder spins meanwhile: the
/// caller must not wait for anything but the locks of other nodes.
class pinned_node {
 public:
  explicit pinned_node(task_ref wanted) {
    for (spinner spin; wanted.block != nullptr; spin.pause()) {
      state_ = wanted.block->state.load(std::memory_order_acquire);
      if (state_ / node_state::generation != wanted.generation ||
          (state_ & (node_state::issued | node_state::released)) != 0)
        return;
      if ((state_ & node_state::locked) == 0 &&
          wanted.block->state.compare_exchange_strong(state_, state_ | node_state::locked)) {
        block_ = wanted.block;
        return;
      }
    }
  }
  ~pinned_node() {
    if (block_ != nullptr) block_->state.store(state_, std::memory_order_release);
  }
  pinned_node(const pinned_node&) = delete;
  pinned_node& operator=(const pinned_node&) = delete;

  /// Null if it was issued or released already.
  [[nodiscard]] node* get() const { return block_; }

 private:
  node* block_ = nullptr;
  std::uint64_t state_ = 0;
};

}  // namespace sidus::detail
