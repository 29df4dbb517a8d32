#include "exec/node_hold.hpp"

#include "exec/executor.hpp"

namespace sidus::detail {
namespace {

std::uint64_t one_predecessor(bool runs_ahead) { return one_unfinished + (runs_ahead ? one_unissued : 0); }

}  // namespace

node_hold node_hold::before_start(executor& flow, node& ready) {
  ready.blockers.store(one_unfinished);
  return {flow, ready, one_unfinished};
}

node_hold node_hold::before_finish(executor& flow, node& executed) {
  executed.executed = true;
  return before_start(flow, executed);
}

node_hold node_hold::on_successor(executor& flow, edge into) {
  into.successor().blockers.fetch_add(one_predecessor(into.runs_ahead()));
  return {flow, into.successor(), one_predecessor(into.runs_ahead())};
}

std::optional<node_hold> node_hold::if_blocked(executor& flow, node& task) {
  // A node without accesses is never linked, and its count is that of the block's last use. One without
  // predecessors keeps its submitter's bias for good.
  if (task.access_count == 0 || !is_launched(task)) return std::nullopt;
  const bool runs_ahead = task.runs_ahead();
  // Once no predecessor is unissued, the node may be in a stream.
  for (std::uint64_t count = task.blockers.load(); (runs_ahead ? count % one_unfinished : count) != 0;) {
    if (task.blockers.compare_exchange_weak(count, count + one_predecessor(runs_ahead)))
      return node_hold(flow, task, one_predecessor(runs_ahead));
  }
  return std::nullopt;
}

node_hold::~node_hold() {
  if (held_ == nullptr) return;
  readiness state = unblock(*held_, amount_);
  // That gave us the token. Dropping it makes the node wait for its predecessors' ends.
  if (state == readiness::issuable) state = unblock(*held_, one_unfinished);
  if (state == readiness::ready) flow_->readmit_soon(*held_);
}

}  // namespace sidus::detail
