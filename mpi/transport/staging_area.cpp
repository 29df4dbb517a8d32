#include "transport/staging_area.hpp"

#include <algorithm>
#include <limits>

#include "runtime/engine.hpp"

namespace sidus::detail {
namespace {

/// Whatever the budget, early messages take no more than this, or than a few large values.
constexpr std::size_t usual_staging_bytes = std::size_t{32} << 20;
/// Staging takes at most this fraction of the host's budget, which is there for tasks.
constexpr std::size_t staging_fraction = 4;
/// A value is staged whatever its size, if the budget has room, until this many of its size are.
constexpr std::size_t large_values_staged = 4;
/// What is relayed leaves again soon, and spares its owner a send, so it may take this many times the usual.
constexpr std::size_t relay_staging_factor = 8;
/// Ranks may be waiting for each other's sends to end, so if nothing runs for this long, more is staged.
constexpr std::chrono::milliseconds cramped_limit{500};
/// Without a sign of that, this rank is more likely waiting for another's long task.
constexpr int cramped_rounds_without_a_sign = 8;

}  // namespace

void staging_area::allocate(message& kept, std::size_t bytes) {
  kept.staged.allocate(bytes, runtime_.host(), staged_bytes_);
}

void staging_area::keep_copy(message& kept, std::span<const std::byte> bytes) {
  allocate(kept, bytes.size());
  std::ranges::copy(bytes, kept.staged.bytes().begin());
}

bool staging_area::has_room(std::size_t bytes, std::size_t usual_bytes) const {
  const std::size_t wanted = staged_bytes_ + reserved_bytes_ + bytes;
  const std::size_t most = std::min(runtime_.host().budget().aim / staging_fraction,
                                    std::max(usual_bytes, large_values_staged * bytes));
  return wanted <= leeway_ ||
         (usual_bytes != 0 && wanted <= most && runtime_.admissions().has_spare(reserved_bytes_ + bytes));
}

/// Until its receive is submitted, nobody knows whether the tasks before it leave room in a strict budget. A
/// message that the program has sent itself is staged all the same, since its sender may be waiting.
bool staging_area::may_crowd_tasks(const message& offered) const {
  return offered.receive == nullptr && offered.is_inferred() && runtime_.host().is_strict();
}

bool staging_area::has_room_for_credit(std::size_t bytes) const {
  // A default budget gives way, so a receiver that keeps up is not slowed for its sake.
  return (staged_bytes_ == 0 && !runtime_.host().is_strict()) || has_room(bytes, usual_staging_bytes);
}

bool staging_area::reserve_for_relay(const message& offered, bool insists) {
  if (!insists &&
      !has_room(offered.bytes, may_crowd_tasks(offered) ? 0 : relay_staging_factor * usual_staging_bytes))
    return false;
  reserved_bytes_ += offered.bytes;
  return true;
}

bool staging_area::admits(const message& offered,
                          const std::function<bool(const message&)>& may_be_in_deadlock) {
  if (has_room(offered.bytes, may_crowd_tasks(offered) ? 0 : usual_staging_bytes)) {
    cramped_.reset();
    return true;
  }
  const thread_registry& threads = runtime_.threads();
  if (!cramped_) cramped_.emplace(threads, cramped_limit);
  if (!cramped_->has_run_out()) return false;
  cramped_.emplace(threads, cramped_limit);
  if (std::exchange(finished_when_cramped_, threads.finished()) != threads.finished()) cramped_rounds_ = 0;
  if (++cramped_rounds_ < cramped_rounds_without_a_sign && !may_be_in_deadlock(offered)) return false;
  cramped_rounds_ = 0;
  leeway_ = std::max(2 * staged_bytes_, staged_bytes_ + reserved_bytes_ + offered.bytes);
  return false;
}

void staging_area::relax() {
  if (staged_bytes_ == 0) leeway_ = 0;
  cramped_.reset();
}

void staging_area::give_way() { leeway_ = std::numeric_limits<std::size_t>::max(); }

}  // namespace sidus::detail
