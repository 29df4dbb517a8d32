#include "sched/policy_host.hpp"

#include <algorithm>
#include <mutex>

#include "base/diagnostics.hpp"

namespace sidus::detail {
namespace {

constexpr nanoseconds shortest_review_pause = microseconds{500};
constexpr nanoseconds longest_review_pause = microseconds{16'000};

}  // namespace

policy_host::policy_host(const place_table& places, parking& parking_slots, wait_room& room, watchdog& checks)
    : places_(places),
      parking_(parking_slots),
      room_(room),
      flags_(places.cpu_count() + max_devices),
      check_(checks, [this] { return check(); }) {}

void policy_host::add(hosted_policy& policy) {
  const std::lock_guard held(lock_);
  policies_.push_back(&policy);
}

void policy_host::remove(hosted_policy& policy) {
  const std::lock_guard held(lock_);
  std::erase(policies_, &policy);
}

void policy_host::keep() {
  kept_.fetch_add(1);
  if (check_is_asleep_.load() && check_is_asleep_.exchange(false) && !check_.wake(shortest_review_pause))
    warn("the tasks that a scheduling policy keeps back are not watched: the system refuses a thread");
}

bool policy_host::ask(worker_index worker_id) {
  if (is_asked(worker_id) || flags_[worker_id].asked.exchange(true)) return false;
  if (worker_id >= places_.cpu_count()) {
    places_.device(places_.place_of(worker_id)).wake();
  } else if (parking_.is_asleep(worker_id)) {
    parking_.wake(worker_id);
  }
  return true;
}

void policy_host::ask_all() {
  for (worker_index worker_id = 0; worker_id != places_.workers().size(); ++worker_id) ask(worker_id);
}

node* policy_host::pop(worker_index me) {
  if (!is_asked(me)) return nullptr;
  flags_[me].asked.store(false);
  const std::shared_lock held(lock_);
  for (hosted_policy* each : policies_) {
    if (node* task = each->pop(me)) {
      ask(me);  // The other policies have not been heard.
      return task;
    }
  }
  return nullptr;
}

std::optional<nanoseconds> policy_host::check() {
  measure_standstill();
  {
    const std::shared_lock held(lock_);
    for (hosted_policy* each : policies_) each->review(standstill_);
  }
  check_is_asleep_.store(true);
  // A task is kept before it is released, so equal counts in this order mean that none was kept.
  if (const std::uint64_t released = released_.load(); kept_.load() == released) return std::nullopt;
  check_is_asleep_.store(false);
  return pause_;
}

void policy_host::measure_standstill() {
  const std::uint64_t moves = kept_.load() + released_.load() + room_.threads.finished();
  const bool has_moved = std::exchange(moves_seen_, moves) != moves;
  const auto has_yet_to_pop = [](const worker_flag& each) { return each.asked.load(); };
  if (has_moved || room_.threads.any_working() || room_.is_paused()) {
    standstill_ = {};
  } else if (std::ranges::none_of(flags_, has_yet_to_pop)) {
    standstill_.total += pause_;
    standstill_.awaited = room_.waiting.load() != 0 ? standstill_.awaited + pause_ : nanoseconds{};
  }
  pause_ = has_moved ? shortest_review_pause : std::min(2 * pause_, longest_review_pause);
}

}  // namespace sidus::detail
