#include "device/prefetcher.hpp"

namespace sidus::detail {
namespace {

/// How far down the backlog inputs are fetched.
constexpr std::size_t prefetch_depth = 32;

}  // namespace

void prefetcher::follow_hint() {
  node& hint = *hints_.pop();
  if (!with_.fault.empty()) return with_.flow.executed(with_.me, hint, not_timed);
  const auto [waiting, failed_input] = with_.values.gather(hint, with_.memory);
  if (waiting) return;
  flight& flying = with_.flights.add_hint(hint);
  data& target = data_of(hint.accesses().front());
  try {
    replica* copy = !failed_input && footprint_of(hint).fits(with_.replicas.room())
                        ? with_.replicas.reserve_spare(target, std::nullopt)
                        : nullptr;
    if (copy != nullptr) with_.copies.fetch(*copy, flying.loans);
  } catch (const device_fault&) {
    throw;
  } catch (...) {
    // The task that needs the value will meet the same problem, and report it.
  }
  flying.point = with_.streams.uploads().last_point();
}

bool prefetcher::fetch_ahead(const task_backlog& backlog) {
  if (!may_fetch_ || with_.copies.is_uploading()) return false;
  may_fetch_ = false;
  std::size_t depth = 0;
  for (const auto& [order, task] : backlog) {
    if (++depth > prefetch_depth) break;
    for (const node_access access : task->accesses()) {
      data& target = data_of(access);
      const std::uint32_t status = target.status.load(std::memory_order_acquire);
      // A slow-path value needs packing or the disk, which would keep this thread from its tasks.
      if (!access.reads() || access.reduces() || target.slow_path ||
          (status & (data::on_host | status_bit(with_.memory))) != data::on_host)
        continue;
      replica* copy = footprint_of(*task).fits(with_.replicas.room())
                          ? with_.replicas.reserve_spare(target, turn::of(*task))
                          : nullptr;
      if (copy == nullptr) return false;
      with_.copies.upload(*copy);
      coherence::add_holder(target, with_.memory);
      return may_fetch_ = true;
    }
  }
  return false;
}

bool prefetcher::follow_inflows(bool may_reserve) {
  bool moved = false;
  for (std::size_t index = 0; index != inflows_.size();) {
    inflow& arriving = *inflows_[index];
    const inflow::stage reached = follow(arriving, may_reserve, moved);
    if (reached == inflow::stage::asked) {
      ++index;
      continue;
    }
    if (reached == inflow::stage::over && arriving.copy != nullptr) --arriving.copy->loans;
    inflows_.erase(inflows_.begin() + static_cast<std::ptrdiff_t>(index));
    arriving.state.store(reached, std::memory_order_release);
    moved = true;
  }
  return moved;
}

inflow::stage prefetcher::follow(inflow& arriving, bool may_reserve, bool& moved) {
  data& target = *arriving.target;
  if (!with_.fault.empty()) return inflow::stage::over;
  if (arriving.copy == nullptr) {
    const bool fits = may_reserve && footprint{target.bytes(), target.bytes()}.fits(with_.replicas.room());
    replica* copy = fits ? with_.replicas.reserve_spare(target, target.future.look().next) : nullptr;
    if (copy == nullptr || !with_.streams.is_idle(*copy)) return inflow::stage::over;
    ++(arriving.copy = copy)->loans;  // So it is not evicted.
    if (arriving.direct) return inflow::stage::lent;
  }
  const std::size_t arrived = arriving.arrived_bytes.load(std::memory_order_acquire);
  if (arrived != arriving.uploaded_bytes) {
    with_.copies.upload(*arriving.copy, std::exchange(arriving.uploaded_bytes, arrived), arrived);
    moved = true;
  }
  if (arrived != target.bytes() || !with_.streams.is_idle(*arriving.copy)) return inflow::stage::asked;
  coherence::add_holder(target, with_.memory);
  return inflow::stage::over;
}

}  // namespace sidus::detail
