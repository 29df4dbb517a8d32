#pragma once

// Looking at nodes that the caller does not hold, and keeping them blocked. graph/ordering.hpp has the
// protocol.

#include <optional>

#include "graph/ordering.hpp"

namespace sidus::detail::capi {

/// Keeps a node from being issued or released for a scope, and with that all its successors from starting.
/// Its holder spins meanwhile. The caller may lock only the node's successors, and must not hold
/// `edges_lock`.
class locked_edges {
 public:
  explicit locked_edges(task_ref wanted);
  ~locked_edges();
  locked_edges(const locked_edges&) = delete;
  locked_edges& operator=(const locked_edges&) = delete;

  /// Null if it was issued or released already.
  [[nodiscard]] node* get() const { return block_; }

 private:
  node* block_ = nullptr;
  std::uint64_t state_ = 0;
};

/// Whether the submitter has launched a node that is blocked, so that all of it may be read.
[[nodiscard]] bool is_launched(const node& blocked);

/// Acts as one more unfinished predecessor of a node. Its end may start the node, so it comes with no lock
/// held.
class extra_blocker {
 public:
  /// Something else keeps the edge's successor blocked during the call.
  explicit extra_blocker(edge into);
  /// Nothing if the node, which is launched and not done, is no longer blocked.
  [[nodiscard]] static std::optional<extra_blocker> try_on(node& task);
  extra_blocker(extra_blocker&& other) noexcept
      : blocked_(std::exchange(other.blocked_, nullptr)), amount_(other.amount_) {}
  extra_blocker& operator=(extra_blocker&& other) noexcept {
    std::swap(blocked_, other.blocked_);
    std::swap(amount_, other.amount_);
    return *this;
  }
  ~extra_blocker();

 private:
  extra_blocker(node& blocked, std::uint64_t amount) : blocked_(&blocked), amount_(amount) {}

  node* blocked_;
  std::uint64_t amount_;
};

}  // namespace sidus::detail::capi
