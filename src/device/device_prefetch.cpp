// Brings values to a device before their tasks are issued: on a hint, for the backlog, and as messages
// arrive.

#include "device/device_worker.hpp"

namespace sidus::detail {
namespace {

/// How far down the backlog inputs are fetched.
constexpr std::size_t prefetch_depth = 32;

}  // namespace

void device_worker::follow_hint(node& hint) {
  bool within_reach = false;
  if (fault_.empty()) {
    const auto [waiting, failed_input] = context_.values.gather(hint, memory_);
    if (waiting) return;
    within_reach = !failed_input;
  }
  lane& up = lanes_->uploads();
  flight& flying = flights_.back().emplace_back(flight{&hint});
  if (!fault_.empty()) return finish_oldest(up, not_timed);
  data& target = data_of(hint.accesses().front());
  try {
    replica* copy = within_reach && footprint_of(hint).fits(room())
                        ? replicas_.reserve_spare(target, std::nullopt)
                        : nullptr;
    if (copy != nullptr) fetch(*copy, flying);
  } catch (const device_fault&) {
    throw;
  } catch (...) {
    // The task that needs the value will meet the same problem, and report it.
  }
  flying.point = up.last_point();
}

bool device_worker::fetch_ahead() {
  if (!may_fetch_ || copier_->is_uploading()) return false;
  may_fetch_ = false;
  std::size_t depth = 0;
  for (const auto& [when, task] : ready_) {
    if (++depth > prefetch_depth) break;
    for (const node_access access : task->accesses()) {
      data& target = data_of(access);
      const std::uint32_t status = target.status.load(std::memory_order_acquire);
      // A slow-path value needs packing or the disk, which would keep this thread from its tasks.
      if (!access.reads() || access.reduces() || target.slow_path ||
          (status & (data::on_host | status_bit(memory_))) != data::on_host)
        continue;
      replica* copy = footprint_of(*task).fits(room()) ? replicas_.reserve_spare(target, when) : nullptr;
      if (copy == nullptr) return false;
      copier_->upload(*copy);
      coherence::add_holder(target, memory_);
      return may_fetch_ = true;
    }
  }
  return false;
}

bool device_worker::follow_inflows() {
  bool moved = false;
  for (std::size_t index = 0; index != inflows_.size();) {
    inflow& arriving = *inflows_[index];
    const inflow::stage reached = follow(arriving, moved);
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

inflow::stage device_worker::follow(inflow& arriving, bool& moved) {
  data& target = *arriving.target;
  if (!fault_.empty()) return inflow::stage::over;
  if (arriving.copy == nullptr) {
    const bool may_reserve = head_ == nullptr && footprint{target.bytes(), target.bytes()}.fits(room());
    replica* copy = may_reserve ? replicas_.reserve_spare(target, target.future.look().next) : nullptr;
    if (copy == nullptr || !lanes_->is_idle(*copy)) return inflow::stage::over;
    ++(arriving.copy = copy)->loans;  // So it is not evicted.
    if (arriving.direct) return inflow::stage::lent;
  }
  const std::size_t arrived = arriving.arrived_bytes.load(std::memory_order_acquire);
  if (arrived != arriving.uploaded_bytes) {
    copier_->upload(*arriving.copy, std::exchange(arriving.uploaded_bytes, arrived), arrived);
    moved = true;
  }
  if (arrived != target.bytes() || !lanes_->is_idle(*arriving.copy)) return inflow::stage::asked;
  coherence::add_holder(target, memory_);
  return inflow::stage::over;
}

}  // namespace sidus::detail
