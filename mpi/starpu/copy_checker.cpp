#include "copy_checker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "base/diagnostics.hpp"

namespace sidus::detail::capi {
namespace {

/// A stale copy is rare, and looking for one takes time for each check that waits.
constexpr unsigned polls_between_searches = 16;

/// Where a value goes again, to a reader that has evicted it.
channel channel_of_copy(int peer, std::uint64_t stamp) {
  return {static_cast<std::int64_t>(stamp), peer, static_cast<std::uint64_t>(space_kind::counted)};
}

/// Makes the handle's later readers wait for `check`, which is linked as a reader. Returns the readers before
/// it that have not been listed yet.
std::vector<task_ref> put_before_later_readers(data& target, task_ref check, task_ref& last_listed) {
  std::vector<task_ref> earlier;
  while_locked(target, [&] {
    auto reader = std::ranges::find(target.readers.rbegin(), target.readers.rend(), check);
    if (reader == target.readers.rend()) return;  // Another thread has written it since.
    target.writer = check;
    while (++reader != target.readers.rend() && *reader != last_listed) earlier.push_back(*reader);
  });
  last_listed = check;
  return earlier;
}

}  // namespace

struct copy_checker::check_node : c_transfer {
  bool start(node& started, const failure_ptr& /*failed_input*/) {
    turn = &started;
    return checker->start(*this);
  }

  copy_checker* checker;
  checked_copy* copy;
  read_kind kind;
  bool is_evicted;
  std::vector<task_ref> earlier_readers{};
  node* turn = nullptr;
};

struct copy_checker::hold_node : c_transfer {
  bool start(node& started, const failure_ptr& input_failure) {
    turn = &started;
    why_failed = input_failure;
    return checker->start(*this);
  }

  copy_checker* checker;
  bool is_evicted = false;
  node* turn = nullptr;
  failure_ptr why_failed{};
};

/// Replaces a stale copy, and then ends the check that has found it.
struct copy_checker::renewal : c_transfer {
  void ended(const std::exception_ptr& abandoned) const {
    target->owner->flow().complete(*check);
    c_transfer::ended(abandoned);
  }

  node* check;
};

void copy_checker::attach(message_port& port) {
  port_ = &port;
  is_asked_.resize(static_cast<std::size_t>(port.size()));
  never_evicts_ = std::vector<std::atomic<bool>>(is_asked_.size());
  relays_ = std::vector<std::atomic<bool>>(is_asked_.size());
}

void copy_checker::tell(int peer, const copy_notice& notice) {
  port_->carrier().tell(peer, std::bit_cast<peer_notice>(notice));
}

void copy_checker::ask_policy(int reader) {
  if (is_asked_[static_cast<std::size_t>(reader)]) return;
  is_asked_[static_cast<std::size_t>(reader)] = true;
  tell(reader, {copy_notice::kind::asks_policy});
}

given_copy copy_checker::give(int reader, read_kind kind) {
  // A handle may change its owner, so the stamps of different processes differ too.
  static std::uint64_t last_serial = process_identity() >> 3;
  ask_policy(reader);
  return {++last_serial, kind};
}

bool copy_checker::read_again(int reader, given_copy& copy, read_kind kind) {
  if (copy.stamp() == 0) return false;
  ask_policy(reader);
  if (const std::optional<copy_notice> notice = copy.read_again(kind)) tell(reader, *notice);
  return !never_evicts_[static_cast<std::size_t>(reader)].load(std::memory_order_relaxed);
}

void copy_checker::hold(c_transfer send, const given_copy& copy) {
  static constexpr operation_type type = describe_c_transfer<hold_node>(false);
  send.route = channel_of_copy(send.route.peer, copy.stamp());
  send.number = copy.reads();
  port_->carrier().adopt(send);
  const use what{send.target, mode::read};
  hold_node held{std::move(send), this};
  engine& runtime = port_->runtime();
  runtime.flow().launch(runtime.submissions().link({label("send", nowhere), &type, &held, {&what, 1}, 0}, 0));
}

task_ref copy_checker::check(c_transfer receive, const communicator& ranks, int owner, checked_copy& copy,
                             read_kind kind, bool is_evicted) {
  static constexpr operation_type as_receive = describe_c_transfer<check_node>(true);
  static constexpr operation_type as_check = [] {
    operation_type type = describe_c_transfer<check_node>(false);
    type.streams = [](node& /*self*/) { return true; };  // It never touches the value.
    return type;
  }();
  const use what{receive.target, is_evicted ? mode::write : mode::read};
  check_node made{std::move(receive), this, &copy, kind, is_evicted};
  engine& runtime = port_->runtime();
  const linked_node linked = runtime.submissions().link(
      {label("receive", nowhere), is_evicted ? &as_receive : &as_check, &made, {&what, 1}, 0}, 0);
  auto& check = operation_of<check_node>(linked.self);
  if (!is_evicted)
    check.earlier_readers = put_before_later_readers(*what.target, ref_to(linked.self), copy.last_listed);
  receives_.reserve(check.place, ranks, owner, check.route.tag);
  return ref_of(runtime.flow().launch(linked));
}

bool copy_checker::start(check_node& check) {
  checked_copy& copy = *check.copy;
  if (copy.readers.size() + check.earlier_readers.size() > copy.readers.capacity()) {
    std::erase_if(copy.readers, is_done);
    copy.readers.reserve(2 * (copy.readers.size() + check.earlier_readers.size()));
  }
  copy.readers.insert(copy.readers.end(), check.earlier_readers.begin(), check.earlier_readers.end());
  copy.state.begin_read(copy.arrived_stamp, check.kind);
  {
    const std::lock_guard held(lock_);
    if (!ledger_.confirm(check.route.peer, copy.state)) {
      checks_.emplace(std::pair(check.route.peer, copy.state.stamp()), &check);
      keep_polling();
      return false;
    }
  }
  return go_ahead(check);
}

bool copy_checker::go_ahead(check_node& confirmed) {
  const held_copy& state = confirmed.copy->state;
  if (evicts_ && state.stamp() != 0) tell(confirmed.route.peer, state.answer(confirmed.is_evicted));
  receives_.release(confirmed.place);
  if (!confirmed.is_evicted) return true;
  if (state.stamp() == 0) {
    fatal(located_on_rank(
        fmt::format("the copy of \"{}\" was evicted to keep the budget, and cannot be fetched again, since "
                    "its owner has sent "
                    "it by hand; flush the copies that are no longer needed, or raise the budget",
                    confirmed.target->name)));
  }
  confirmed.route = channel_of_copy(confirmed.route.peer, state.stamp());
  confirmed.number = state.reads();
  confirmed.stamp_to = nullptr;
  port_->carrier().submit(confirmed);
  return confirmed.transfer::start(*confirmed.turn, nullptr);
}

void copy_checker::renew(check_node& stale) {
  engine& runtime = port_->runtime();
  if (stale.is_evicted) {
    receives_.release(stale.place, &stale);
    stale.transfer::start(*stale.turn, nullptr);
    return;
  }
  static constexpr operation_type type = describe_c_transfer<renewal>(true);
  std::vector<task> earlier;
  for (const task_ref each : stale.copy->readers) earlier.push_back(runtime.flow().task_of(each));
  // The check holds the receive's place in the handle's order.
  const use what{stale.target, loosened(mode::write)};
  renewal made{{std::move(static_cast<transfer&>(stale)), stale.done}, stale.turn};
  const linked_node linked = runtime.submissions().link(
      {label("receive", nowhere), &type, &made, {&what, 1}, 0, {}, earlier.data(), earlier.size()}, 0);
  receives_.release(stale.place, &operation_of<renewal>(linked.self));
  runtime.flow().launch(linked);
}

bool copy_checker::start(hold_node& held) {
  const int reader = held.route.peer;
  const auto stamp = static_cast<std::uint64_t>(held.route.tag);
  {
    const std::lock_guard looking(lock_);
    if (never_evicts_[static_cast<std::size_t>(reader)]) return true;
    const std::optional<bool> answer = ledger_.take_answer(reader, stamp, held.number);
    if (!answer) {
      holds_.emplace(std::tuple(reader, stamp, held.number), &held);
      keep_polling();
      return false;
    }
    held.is_evicted = *answer;
  }
  return go_ahead(held);
}

bool copy_checker::go_ahead(hold_node& answered) {
  if (!answered.is_evicted) return true;
  if (answered.counter != nullptr) *answered.counter += answered.target->bytes();
  port_->carrier().submit(answered);
  return answered.transfer::start(*answered.turn, answered.why_failed);
}

void copy_checker::keep_polling() {
  if (!polling_) polling_.emplace(port_->carrier());
  has_waiting_.store(true, std::memory_order_relaxed);
}

void copy_checker::hear(int peer, const peer_notice& words) {
  const auto notice = std::bit_cast<copy_notice>(words);
  if (notice.what > copy_notice::kind::evicted) throw error("it has a notice of an unknown kind");
  if (notice.what == copy_notice::kind::asks_policy) {
    if (!evicts_) tell(peer, {copy_notice::kind::never_evicts});
    // A strict budget has no room for a value before its receive is ready.
    if (port_->carrier().starts_trees() && !port_->runtime().host().is_strict())
      tell(peer, {copy_notice::kind::relays});
    return;
  }
  if (notice.what == copy_notice::kind::relays) {
    relays_[static_cast<std::size_t>(peer)] = true;
    return;
  }
  const std::lock_guard held(lock_);
  if (notice.what == copy_notice::kind::never_evicts) {
    never_evicts_[static_cast<std::size_t>(peer)] = true;
    const auto first = holds_.lower_bound({peer, 0, 0});
    const auto last = holds_.lower_bound({peer + 1, 0, 0});
    for (auto each = first; each != last; ++each) answered_.push_back(each->second);
    holds_.erase(first, last);
  } else if (notice.what == copy_notice::kind::read_again || notice.what == copy_notice::kind::pushed) {
    ledger_.keep(peer, notice);
    const auto waiting = checks_.find({peer, notice.stamp});
    if (waiting != checks_.end() && ledger_.confirm(peer, waiting->second->copy->state))
      confirmed_.push_back(checks_.extract(waiting).mapped());
  } else if (const auto waiting = holds_.extract({peer, notice.stamp, notice.reads})) {
    waiting.mapped()->is_evicted = notice.what == copy_notice::kind::evicted;
    answered_.push_back(waiting.mapped());
  } else {
    ledger_.keep(peer, notice);
  }
}

bool copy_checker::after_poll() {
  if (!has_waiting_.load(std::memory_order_relaxed)) return false;
  std::vector<check_node*> stale;
  if (++polls_ % polls_between_searches == 0) {
    const std::lock_guard in_mpi(mpi_lock());
    if (is_paused()) return false;
    const std::lock_guard held(lock_);
    std::erase_if(checks_, [&](const auto& entry) {
      const std::optional<std::uint64_t> next = receives_.next_stamp(entry.second->place);
      if (!next || !entry.second->copy->state.is_replaced_by(*next)) return false;
      stale.push_back(entry.second);
      return true;
    });
  }
  std::unique_lock held(lock_);
  const std::vector<check_node*> confirmed = std::exchange(confirmed_, {});
  const std::vector<hold_node*> answered = std::exchange(answered_, {});
  if (checks_.empty() && holds_.empty()) {
    polling_.reset();
    has_waiting_.store(false, std::memory_order_relaxed);
  }
  held.unlock();
  if (stale.empty() && confirmed.empty() && answered.empty()) return false;
  // Below MPI_THREAD_MULTIPLE the program may call MPI once it sees these end, so the transport first comes
  // to rest.
  if (port_->threading() == thread_support::serialized) (void)port_->carrier().poll();
  for (check_node* each : stale) renew(*each);
  for (check_node* each : confirmed) {
    if (go_ahead(*each)) port_->runtime().flow().complete(*each->turn);
  }
  for (hold_node* each : answered) {
    if (go_ahead(*each)) port_->runtime().flow().complete(*each->turn);
  }
  return true;
}

void copy_checker::report_stall(stall_report& report) {
  const std::lock_guard held(lock_);
  for (const auto& [key, check] : checks_) {
    report.cause(
        ref_to(*check->turn),
        fmt::format("a read of the copy of \"{}\" waits for its owner, rank {}, to submit that read too",
                    check->target->name, key.first));
  }
  for (const auto& [key, hold] : holds_) {
    report.cause(
        ref_to(*hold->turn),
        fmt::format("\"{}\" is kept until rank {}, which may have evicted its copy, submits its read of it",
                    hold->target->name, hold->route.peer));
  }
}

void copy_checker::add_awaited_peers(std::vector<int>& peers) {
  const std::lock_guard held(lock_);
  for (const auto& [key, check] : checks_) peers.push_back(key.first);
  for (const auto& [key, hold] : holds_) peers.push_back(hold->route.peer);
}

}  // namespace sidus::detail::capi
