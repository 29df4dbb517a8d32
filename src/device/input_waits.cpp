#include "device/input_waits.hpp"

#include <algorithm>

namespace sidus::detail {
namespace {

// Enough to keep the link busy while a kernel blocks the device's thread. More would delay the inputs of
// urgent tasks that come later.
constexpr std::size_t most_uploading_bytes = std::size_t{128} << 20;
constexpr std::size_t most_uploads = 128;

}  // namespace

bool input_waits::takes(node& task) {
  // Until a reducer starts, its access names no buffer. What a task that runs ahead lacks, its predecessors
  // may be about to write.
  const auto reduces = [](node_access each) { return each.reduces(); };
  if (task.ahead || std::ranges::any_of(task.accesses(), reduces)) return false;
  if (std::ranges::none_of(task.accesses(), [&](node_access each) { return lacks(each); })) return false;
  unfetched_.push(task);
  return true;
}

bool input_waits::takes_until_uploaded(node& task) {
  device_stream& up = streams_.uploads();
  if (up.reached(up.last_point())) return false;
  std::uint64_t last = 0;
  for (const node_access access : task.accesses()) {
    if (access.reduces() || lacks(access)) return false;
    const replica* copy = access.reads() ? replicas_.replica_of(data_of(access)) : nullptr;
    if (copy != nullptr && copy->written_on == up.index()) last = std::max(last, copy->written_at);
  }
  if (up.reached(last)) return false;
  arriving_.emplace_hint(arriving_.end(), last, &task);
  return true;
}

void input_waits::fetch(node& task) try {
  const footprint needed = footprint_of(task);
  if (!needed.fits(replicas_.room()) || !replicas_.has_ample_room_for(needed.total)) return;
  for (const node_access access : task.accesses()) {
    if (!lacks(access)) continue;
    data& target = data_of(access);
    // A slow-path value needs packing or the disk, which would keep this thread from its tasks.
    if (target.slow_path || (target.status.load(std::memory_order_acquire) & data::on_host) == 0) return;
    replica* copy = replicas_.reserve_spare(target, turn::of(task));
    if (copy == nullptr) return;
    copier_.upload(*copy);
    coherence::add_holder(target, memory_);
    uploads_.push_back({streams_.uploads().last_point(), copy->bytes});
    uploading_bytes_ += copy->bytes;
  }
} catch (const device_fault&) {
  backlog_.push(task);
  throw;
} catch (...) {
  // The task will meet the same problem in its turn, and report it.
}

bool input_waits::advance(bool may_fetch) {
  bool moved = false;
  const device_stream& up = streams_.uploads();
  for (; !uploads_.empty() && up.reached(uploads_.front().point); uploads_.pop_front())
    uploading_bytes_ -= uploads_.front().bytes;
  for (; !arriving_.empty() && up.reached(arriving_.begin()->first); moved = true)
    backlog_.push(*arriving_.extract(arriving_.begin()).mapped());
  while (!unfetched_.empty() && uploading_bytes_ < most_uploading_bytes && uploads_.size() < most_uploads) {
    node& task = unfetched_.pop();
    if (may_fetch) fetch(task);
    if (!takes_until_uploaded(task)) backlog_.push(task);
    moved = true;
    // A staged upload takes this thread's time, and a task may have its data by now.
    if (copier_.is_staging()) break;
  }
  return moved;
}

void input_waits::release_all() {
  while (!unfetched_.empty()) backlog_.push(unfetched_.pop());
  for (const auto& [point, task] : std::exchange(arriving_, {})) backlog_.push(*task);
}

}  // namespace sidus::detail
