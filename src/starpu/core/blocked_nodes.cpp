#include "starpu/core/blocked_nodes.hpp"

#include "starpu/core/session.hpp"

namespace sidus::detail::capi {
namespace {

/// A count of blockers this high holds the submitter's bias, which a node without predecessors keeps for
/// good.
constexpr std::uint64_t biased_blockers = one_unfinished << 30;

std::uint64_t one_predecessor(bool runs_ahead) { return one_unfinished + (runs_ahead ? one_unissued : 0); }

}  // namespace

locked_edges::locked_edges(task_ref wanted) {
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

locked_edges::~locked_edges() {
  if (block_ != nullptr) block_->state.store(state_, std::memory_order_release);
}

bool is_launched(const node& blocked) { return blocked.blockers.load() < biased_blockers; }

extra_blocker::extra_blocker(edge into)
    : extra_blocker(into.successor(), one_predecessor(into.runs_ahead())) {
  blocked_->blockers.fetch_add(amount_);
}

std::optional<extra_blocker> extra_blocker::try_on(node& task) {
  // A node without accesses is never linked, and its count is that of the block's last use.
  if (task.access_count == 0) return std::nullopt;
  const bool runs_ahead = task.has_device_body();
  for (std::uint64_t count = task.blockers.load(); count != 0 && count < biased_blockers;) {
    // Once no predecessor is unissued, the node may be in a stream.
    if (runs_ahead && count % one_unfinished == 0) break;
    if (task.blockers.compare_exchange_weak(count, count + one_predecessor(runs_ahead)))
      return extra_blocker(task, one_predecessor(runs_ahead));
  }
  return std::nullopt;
}

extra_blocker::~extra_blocker() {
  if (blocked_ == nullptr) return;
  readiness state = unblock(*blocked_, amount_);
  // That gave us the token. Dropping it makes the node wait for its predecessors' ends.
  if (state == readiness::issuable) state = unblock(*blocked_, one_unfinished);
  if (state == readiness::ready) readmit_soon(*blocked_);
}

}  // namespace sidus::detail::capi
