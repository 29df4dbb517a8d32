#include "device/residency.hpp"

#include <algorithm>
#include <limits>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

constexpr std::size_t condemned_fraction = 8;
/// A ranking lasts for one reservation per this many replicas, which bounds its cost for each.
constexpr std::size_t replicas_per_reservation = 16;
/// The turn of a value that was fetched for tasks that are not submitted yet.
constexpr turn some_day{std::numeric_limits<int>::min(), std::numeric_limits<std::uint64_t>::max()};

}  // namespace

residency::residency(accelerator& device, memory_id memory, memory_budget budget, coherence& values,
                     recorder* trace)
    : device_(device),
      memory_(memory),
      slot_(static_cast<std::size_t>(memory) - 1),
      budget_(budget),
      values_(values),
      trace_(trace),
      buffers_({[&device](std::size_t bytes) { return device.allocate(bytes); },
                [&device](void* buffer) { device.free(buffer); }, device.info.flat_memory, budget.aim}) {}

template <class Call>
auto residency::unlocked(data& target, Call call) {
  called_ = &target;
  lock_.unlock();
  const auto result = call();
  lock_.lock();
  called_ = nullptr;
  call_ended_.notify_all();
  return result;
}

residency::outcome residency::reserve(node& task) {
  ++now_;
  bool complete = true;
  for (const node_access access : task.accesses()) {
    replica* copy = replica_of(data_of(access));
    complete = complete && copy != nullptr && copy->bytes == copy->of->bytes();
    if (copy == nullptr) continue;
    copy->last_use = now_;
    copy->awaited = false;
  }
  if (complete) return outcome::granted;

  const std::lock_guard held(lock_);
  const std::uint64_t drops_before = drops_ended_;
  for (const node_access access : task.accesses()) {
    outcome placed = place(data_of(access));
    if (placed == outcome::granted) continue;
    if (placed == outcome::refused) placed = start_afresh(task);
    // A drop that has overlapped the search may give the room that it missed.
    return placed == outcome::refused && drops_begun_ != drops_before ? outcome::later : placed;
  }
  rank_if_due(0);
  return outcome::granted;
}

residency::outcome residency::place(data& target) {
  if (replica* copy = replica_of(target)) {
    if (copy->bytes == target.bytes()) return outcome::granted;
    // An object has changed its size, so this is stale.
    if (evict(*copy, true) != outcome::granted) return outcome::later;
  }
  if (add_from_pool(target)) return outcome::granted;
  rank_if_due(target.bytes());
  do {
    const outcome freed = evict_one([](const candidate& /*any*/) { return true; }, true);
    if (freed == outcome::later || (freed == outcome::refused && !rank(target.bytes()))) return freed;
  } while (!add_from_pool(target));
  return outcome::granted;
}

/// The task's own buffers may be what splits the memory, and a default budget yields to a task that needs
/// more.
residency::outcome residency::start_afresh(node& task) {
  bool waiting = false;
  for (const node_access access : task.accesses()) {
    replica* copy = replica_of(data_of(access));
    if (copy != nullptr && evict(*copy, true) == outcome::later) waiting = true;
  }
  if (waiting) return outcome::later;
  // An application's layout allocates from the pool by itself.
  const buffer_pool::tightness tight(buffers_, budget_.most);
  for (const node_access access : task.accesses()) {
    data& target = data_of(access);
    if (replica_of(target) == nullptr && !add_from_pool(target)) return outcome::refused;
  }
  return outcome::granted;
}

replica* residency::reserve_spare(data& target, std::optional<turn> needed) try {
  ++now_;
  replica* copy = replica_of(target);
  if (copy == nullptr) {
    const std::lock_guard held(lock_);
    rank_if_due(0);
    const auto may_go = [&](const candidate& each) { return !each.next || (needed && *needed < *each.next); };
    while (!add_from_pool(target)) {
      if (evict_one(may_go, false) != outcome::granted) return nullptr;
    }
    copy = replica_of(target);
  }
  if (copy->bytes != target.bytes()) return nullptr;
  copy->last_use = now_;
  copy->awaited = !needed;
  return copy;
} catch (const std::bad_alloc&) {
  out_of_memory();
}

bool residency::has_ample_room_for(std::size_t bytes) const {
  const buffer_pool::usage pool = buffers_.used();
  const std::size_t ample = pool.room - pool.room / condemned_fraction * 2;
  return pool.live <= ample && bytes <= ample - pool.live;
}

void residency::rank_if_due(std::size_t bytes) {
  if (now_ - ranked_at_ <= residents_.size() / replicas_per_reservation) return;
  const buffer_pool::usage pool = buffers_.used();
  if (bytes != 0 || pool.live > pool.room - pool.room / condemned_fraction) rank(bytes);
}

bool residency::rank(std::size_t bytes) {
  ranked_at_ = now_;
  first_condemned_ = 0;
  condemned_.clear();
  for (replica* copy : residents_) {
    if (copy->last_use == now_) continue;
    const auto [next, closed, processors] = copy->of->future.look();
    const bool holds_value = (copy->of->status.load(std::memory_order_relaxed) & status_bit(memory_)) != 0;
    const bool wanted = holds_value && (next || (copy->awaited && !closed));
    condemned_.push_back({copy, wanted ? std::optional(next.value_or(some_day)) : std::nullopt,
                          !holds_value ? 0
                          : closed     ? 1
                                       : copy->last_use + 1});
  }
  std::ranges::sort(condemned_, [](const candidate& left, const candidate& right) {
    if (left.next && right.next) return *right.next < *left.next;
    return left.next || right.next ? !left.next : left.merit < right.merit;
  });

  const std::size_t wanted = std::max({bytes, buffers_.used().room / condemned_fraction, std::size_t{1}});
  std::size_t count = 0;
  for (std::size_t found = 0; count != condemned_.size() && found < wanted; ++count) {
    replica& copy = *condemned_[count].copy;
    copy.condemned_at = count;
    found += buffer_pool::rounded(copy.bytes);
  }
  condemned_.resize(count);
  for (const candidate& each : condemned_) {
    if (each.copy != nullptr) (void)evict(*each.copy, false, false);
  }
  return count != 0;
}

template <class Filter>
residency::outcome residency::evict_one(Filter may_go, bool needed) {
  outcome best = outcome::refused;
  for (std::size_t index = first_condemned_; index != condemned_.size(); ++index) {
    const candidate& each = condemned_[index];
    if (each.copy == nullptr || each.copy->last_use >= ranked_at_) {
      if (index == first_condemned_) ++first_condemned_;
    } else if (may_go(each)) {
      const outcome freed = evict(*each.copy, true, needed);
      if (freed == outcome::granted) return freed;
      if (freed == outcome::later) best = freed;
    }
  }
  return best;
}

residency::outcome residency::evict(replica& copy, bool may_drop, bool needed) {
  if (copy.in_bodies != 0) return outcome::later;
  data& target = *copy.of;
  const auto step = [&] { return values_.evict(copy, memory_, may_drop && traffic_->is_idle(copy), needed); };
  // A write-back may have to allocate the host buffer.
  switch (values_.allocating_calls_program(*target.root) ? unlocked(target, step) : step()) {
    case coherence::eviction::done:
      evictions_.fetch_add(1, std::memory_order_relaxed);
      if (trace_ != nullptr) trace_->evicted(memory_, copy.of, true);
      remove(copy);
      if (target.interface->manages_devices)
        unlocked(target, [&] { return free_buffer(target, &target), true; });
      return outcome::granted;
    case coherence::eviction::must_write_back:
      if (trace_ != nullptr) trace_->evicted(memory_, copy.of, false);
      traffic_->write_back(copy);
      return outcome::later;
    case coherence::eviction::not_yet: return outcome::later;
    default: copy.last_use = now_; return outcome::refused;
  }
}

bool residency::add(data& target, void* buffer) {
  if (buffer == nullptr && target.bytes() != 0) return false;
  replica& copy = *(target.replicas[slot_] = std::make_unique<replica>());
  const layout& shape = target.shape;
  copy.of = &target;
  copy.bytes = target.bytes();
  copy.copy = {buffer, target.object != nullptr ? &copy.bytes : shape.extents(), copy.strides.data()};
  copy.strides[0] = 1;
  for (std::size_t d = 1; d < shape.rank(); ++d)
    copy.strides[d] = copy.strides[d - 1] * std::max<std::size_t>(shape.extents()[d - 1], 1);
  copy.last_use = now_;
  copy.position = residents_.size();
  residents_.push_back(&copy);
  target.buffers |= status_bit(memory_);
  if (trace_ != nullptr) trace_->charged(memory_, copy.bytes);
  return true;
}

bool residency::add_from_pool(data& target) {
  const auto allocate = [&] { return target.interface->allocate_on_device(target, memory_, buffers_); };
  if (!target.interface->manages_devices) return add(target, allocate());
  void* const buffer = unlocked(target, allocate);
  return buffer != nullptr && add(target, buffer);
}

void residency::remove(replica& copy) {
  if (copy.condemned_at < condemned_.size() && condemned_[copy.condemned_at].copy == &copy) {
    condemned_[copy.condemned_at].copy = nullptr;
  }
  residents_.back()->position = copy.position;
  residents_[copy.position] = residents_.back();
  residents_.pop_back();
  if (trace_ != nullptr) trace_->charged(memory_, -copy.bytes);
  if (!copy.of->interface->manages_devices) free_buffer(*copy.of, copy.copy.address);
  copy.of->replicas[slot_].reset();
}

void residency::free_buffer(data& target, void* buffer) {
  target.interface->free_on_device(target, buffer, memory_, buffers_);
  target.buffers &= ~status_bit(memory_);
}

void residency::drop(data& target) {
  std::unique_lock held(lock_);
  call_ended_.wait(held, [&] { return called_ != &target; });
  replica* const copy = replica_of(target);
  if (copy == nullptr) return;
  ++drops_begun_;
  remove(*copy);
  if (target.interface->manages_devices) {
    held.unlock();
    free_buffer(target, &target);
    held.lock();
  }
  ++drops_ended_;
}

memory_usage residency::usage() const {
  const buffer_pool::usage pool = buffers_.used();
  return {.name = device_.info.name,
          .budget = aim_.load(std::memory_order_relaxed),
          .used = pool.held,
          .peak = pool.peak,
          .evictions = evictions_.load(std::memory_order_relaxed)};
}

}  // namespace sidus::detail
