#include "sched/waiter.hpp"

#include "base/wait_listener.hpp"

namespace sidus::detail {
namespace {

/// About what it costs to sleep and be woken.
constexpr microseconds waiter_spin_limit{50};
constexpr microseconds waiter_polling_limit{2000};
constexpr microseconds polling_nap{100};
constexpr nanoseconds boredom_period{200'000'000};
constexpr microseconds sleepers_observer_period{50'000};
constexpr microseconds pollers_observer_period{5'000};

constinit std::atomic<void (*)(const wait_room&)> long_wait_observer{nullptr};

/// Lets the thread's listener end the wait, and returns how long the thread may sleep.
nanoseconds ask_listener() {
  wait_listener* const listener = wait_listener::current();
  if (listener == nullptr) return nanoseconds::max();
  if (const clock::time_point now = clock::now(); now >= listener->check_due) {
    listener->check_due = now + wait_listener::period;
    listener->check();
  }
  return wait_listener::period;
}

}  // namespace

waiter::waiter(wait_room& room, progress& polled, wait_style style, bool has_own_core, wait_alarm& alarm)
    : room_(room),
      progress_(polled),
      alarm_(alarm),
      for_all_(style == wait_style::until_all_finished || style == wait_style::until_all_finished_or_bored),
      gets_bored_(style == wait_style::until_all_finished_or_bored),
      naps_(style == wait_style::napping),
      polls_(style == wait_style::polling || polled.needs_caller()),
      has_own_core_(has_own_core) {
  if (wait_listener* const listener = wait_listener::current()) {
    listener->begin_wait();
    listener->check_due = last_activity_ + wait_listener::period;
  }
  if (for_all_) room_.waiting_for_all.fetch_add(1);
  room_.waiting.fetch_add(1);
  room_.core_freed.ring();
}

waiter::~waiter() {
  room_.waiting.fetch_sub(1);
  if (for_all_) room_.waiting_for_all.fetch_sub(1);
}

void waiter::observe_long_waits(void (*observer)(const wait_room&)) { long_wait_observer = observer; }

nanoseconds waiter::call_observer(clock::time_point now) {
  const auto observer = long_wait_observer.load();
  if (observer == nullptr) return nanoseconds::max();
  if (observer_due_ == clock::time_point{}) observer_due_ = now + sleepers_observer_period;
  if (now >= observer_due_) {
    observer(room_);
    observer_due_ = now + (polls_ ? pollers_observer_period : sleepers_observer_period);
  }
  return observer_due_ - now;
}

void waiter::pause(std::uint32_t ticket) {
  const nanoseconds until_check = ask_listener();
  if (!polls_ && naps_) return room_.news.sleep_for(ticket, polling_nap);
  if (!polls_) {
    while (room_.news.ticket() == ticket && clock::now() - last_activity_ < waiter_spin_limit)
      polling_pause(!has_own_core_);
    if (room_.news.ticket() != ticket) return;
    const clock::time_point now = clock::now();
    if (now >= alarm_.due) alarm_.ring(now);
    const nanoseconds until_due =
        std::min({until_check, call_observer(now),
                  alarm_.due == clock::time_point::max() ? nanoseconds::max() : alarm_.due - now});
    return room_.news.sleep_for(ticket, gets_bored_ ? std::min(boredom_period, until_due) : until_due);
  }
  const bool moved = progress_.poll();
  if (moved) room_.notice_idle(room_.threads.mine());
  const clock::time_point now = clock::now();
  if (moved) last_activity_ = now;
  if (room_.news.ticket() != ticket) return;
  if (now >= alarm_.due) alarm_.ring(now);
  if (now - last_activity_ < waiter_polling_limit) {
    polling_pause(!has_own_core_);
  } else {
    if (!naps_) (void)call_observer(now);  // Such a wait ends by itself, so it is no part of a deadlock.
    room_.news.sleep_for(ticket, polling_nap);
  }
}

}  // namespace sidus::detail
