#include "copy_checker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "base/diagnostics.hpp"

namespace sidus::detail::capi {
namespace {

/// A stale copy is rare, so the search for one takes a bounded share of the polls, however many checks wait.
constexpr unsigned polls_between_searches = 16;
constexpr std::size_t checks_in_a_search = 16;
/// The serials that one session has for one reader.
constexpr std::uint64_t serials_for_a_reader = std::uint64_t{1} << 36;

/// A handle may outlive the checkers that its copies came through, so the process has one ledger.
struct process_copies {
  spin_lock lock;
  copy_ledger ledger;
};
process_copies& all_copies() {
  static process_copies& only = *new process_copies;  // Handles may end in exit handlers.
  return only;
}

void add_unfinished(std::vector<task_ref>& listed, task_ref added) {
  if (listed.size() == listed.capacity()) {
    std::erase_if(listed, is_done);
    listed.reserve(2 * listed.size());
  }
  listed.push_back(added);
}

std::vector<task> tasks_of(engine& runtime, const std::vector<task_ref>& listed) {
  std::vector<task> tasks;
  tasks.reserve(listed.size());
  for (const task_ref each : listed) tasks.push_back(runtime.flow().task_of(each));
  return tasks;
}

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

void begin_overstay(host_memory& host, checked_copy& copy, data& target) {
  const std::size_t bytes = std::exchange(target.charged_bytes, 0);
  copy.overstaying_bytes += bytes;
  host.refund(bytes);
  host.charge_early(bytes);
}

/// Returns whether it was overstaying.
bool end_overstay(host_memory& host, checked_copy& copy) {
  if (copy.overstaying_bytes == 0) return false;
  host.refund_early(std::exchange(copy.overstaying_bytes, 0));
  return true;
}

}  // namespace

struct copy_checker::check_node : c_transfer {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): each closure has its own node type.
  bool start(node& started, const failure_ptr& /*failed_input*/) {
    turn = &started;
    return checker->start(*this);
  }

  copy_checker* checker;
  checked_copy* copy;
  read_kind kind;
  /// Its owner has shut down without this read.
  bool is_unseen = false;
  std::vector<task_ref> earlier_readers{};
  node* turn = nullptr;
};

struct copy_checker::hold_node : c_transfer {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): each closure has its own node type.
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
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): each closure has its own node type.
  void ended(const std::exception_ptr& abandoned) const {
    target->owner->flow().complete(*check);
    c_transfer::ended(abandoned);
  }

  node* check;
};

struct copy_checker::eviction {
  static constexpr node_kind kind_of_node = node_kind::release;

  [[nodiscard]] static bool streams() { return true; }  // A value that stays is left where it is.
  bool start(node& /*self*/, const failure_ptr& /*failed_input*/) const {
    host_memory& host = checker->port_->runtime().host();
    if (is_last) {
      checker->tell(owner, copy->end());
      end_overstay(host, *copy);
    } else {
      std::unique_lock held(all_copies().lock);
      copy->is_freed = copy->arrived_stamp != 0 && all_copies().ledger.at(copy->arrived_stamp).evict();
      held.unlock();
      if (!copy->is_freed) {
        begin_overstay(host, *copy, *target);
        return true;
      }
    }
    if (frees) checker->port_->runtime().values().free_buffers(*target);
    return true;
  }

  copy_checker* checker;
  data* target;
  checked_copy* copy;
  int owner;
  bool is_last;
  bool frees;
};

std::optional<copy_notice> checked_copy::end() {
  is_freed = false;
  if (arrived_stamp == 0) return std::nullopt;
  const std::lock_guard held(all_copies().lock);
  return all_copies().ledger.end(std::exchange(arrived_stamp, 0));
}

bool checked_copy::must_stay() const {
  if (!is_done(last_arrival)) return false;
  const std::lock_guard held(all_copies().lock);
  return arrived_stamp == 0 || all_copies().ledger.at(arrived_stamp).is_pushed();
}

bool checked_copy::give_up() const {
  if (!is_done(last_arrival)) return true;
  const std::lock_guard held(all_copies().lock);
  return arrived_stamp != 0 && all_copies().ledger.at(arrived_stamp).evict();
}

void end_arrived_copy(checked_copy& replaced) { replaced.end(); }

void copy_checker::attach(message_port& port) {
  // A handle may change its owner, so the stamps of different processes differ too.
  static std::uint64_t next_serial = (process_identity() >> 3) + 1;
  port_ = &port;
  peers_ = std::vector<peer_state>(static_cast<std::size_t>(port.size()));
  for (peer_state& each : peers_) {
    each.last_serial = each.first_serial = next_serial;
    next_serial += serials_for_a_reader;
  }
}

void copy_checker::tell(int peer, const std::optional<copy_notice>& notice) {
  if (notice) port_->carrier().tell(peer, std::bit_cast<peer_notice>(*notice));
}

void copy_checker::ask_policy(int reader) {
  peer_state& peer = state_of_peer(reader);
  if (!std::exchange(peer.is_asked, true))
    tell(reader, copy_notice{copy_notice::kind::asks_policy, peer.first_serial});
}

given_copy copy_checker::give(int reader, read_kind kind) {
  ask_policy(reader);
  return {++state_of_peer(reader).last_serial, kind};
}

void copy_checker::note_sent(int reader, task_ref send) { add_unfinished(state_of_peer(reader).sends, send); }

bool copy_checker::announce(int reader, const given_copy::step& taken) {
  if (!taken.notice) return false;
  ask_policy(reader);
  tell(reader, taken.notice);
  return taken.hold != 0 && !state_of_peer(reader).never_evicts.load(std::memory_order_relaxed);
}

void copy_checker::hold(c_transfer send, const given_copy& copy, std::uint64_t number) {
  static constexpr operation_type type = describe_c_transfer<hold_node>(false);
  send.route = channel_of_copy(send.route.peer, copy.stamp());
  send.number = number;
  port_->carrier().adopt(send);
  const use what{send.target, mode::read};
  hold_node held{std::move(send), this};
  engine& runtime = port_->runtime();
  runtime.flow().launch(runtime.submissions().link({label("send", nowhere), &type, &held, {&what, 1}, 0}, 0));
}

task_ref copy_checker::check(c_transfer receive, const communicator& ranks, int owner, checked_copy& copy,
                             read_kind kind, bool is_evicted) {
  static constexpr operation_type as_receive = [] {
    operation_type type = describe_c_transfer<check_node>(true);
    type.streams = [](node& self) {
      return !operation_of<check_node>(self).copy->is_freed || streams_with_current_lengths(self);
    };
    return type;
  }();
  static constexpr operation_type as_check = [] {
    operation_type type = describe_c_transfer<check_node>(false);
    type.streams = [](node& /*self*/) { return true; };  // It never touches the value.
    return type;
  }();
  const use what{receive.target, is_evicted ? mode::write : mode::read};
  check_node made{std::move(receive), this, &copy, kind};
  copy.checker = this;
  copy.owner = made.route.peer;
  engine& runtime = port_->runtime();
  const linked_node linked = runtime.submissions().link(
      {label("receive", nowhere), is_evicted ? &as_receive : &as_check, &made, {&what, 1}, 0}, 0);
  auto& check = operation_of<check_node>(linked.self);
  if (!is_evicted)
    check.earlier_readers = put_before_later_readers(*what.target, ref_to(linked.self), copy.last_listed);
  receives_.reserve(check.place, ranks, owner, check.route.tag);
  const task_ref launched = copy.last_arrival = ref_of(runtime.flow().launch(linked));
  if (evicts_) add_unfinished(open_checks_, launched);
  return launched;
}

void copy_checker::evict(data& target, checked_copy& copy, bool is_last) {
  engine& runtime = port_->runtime();
  // The program may have given the handle a value of its own since it was evicted.
  const bool frees = !is_last || !runtime.plans().has_value(target);
  const use what{&target, frees ? mode::write : mode::read};
  const linked_node linked = runtime.submissions().link_operation(
      eviction{this, &target, &copy, copy.owner, is_last, frees}, label("discard", nowhere), {&what, 1}, {});
  if (frees) {
    runtime.admissions().frees(linked.self, target);
    (void)plainly_forget_value(target);
  }
  runtime.flow().launch(linked);
}

void copy_checker::close() {
  engine& runtime = port_->runtime();
  for (int reader = 0; reader != port_->size(); ++reader) {
    const peer_state& peer = state_of_peer(reader);
    if (!peer.is_asked) continue;
    // The notice follows every copy that could replace one of the reader's.
    const copy_notice notice{copy_notice::kind::gave_all,
                             given_copy(peer.last_serial, read_kind::fetch).stamp()};
    runtime.own_tasks().join(
        tasks_of(runtime, peer.sends), nowhere,
        [this, reader, notice](const std::exception_ptr& /*thrown*/) { tell(reader, notice); });
  }
  if (!evicts_) return;
  runtime.own_tasks().join(
      tasks_of(runtime, open_checks_), nowhere, [this](const std::exception_ptr& /*thrown*/) {
        const std::lock_guard held(all_copies().lock);
        has_read_all_ = true;
        for (int owner = 0; owner != port_->size(); ++owner) {
          if (const std::uint64_t session = state_of_peer(owner).asked_with; session != 0)
            tell(owner, copy_notice{copy_notice::kind::read_all, session});
        }
      });
}

bool copy_checker::start(check_node& check) {
  checked_copy& copy = *check.copy;
  if (host_memory& host = port_->runtime().host();
      end_overstay(host, copy) && check.target->has_host_buffer())
    host.charge(*check.target);
  for (const task_ref each : check.earlier_readers) add_unfinished(copy.readers, each);
  if (copy.arrived_stamp != 0) {
    const std::lock_guard held(all_copies().lock);
    held_copy& state = all_copies().ledger.at(copy.arrived_stamp);
    state.begin_read(check.kind);
    if (!state.is_confirmed()) {
      checks_.emplace(std::pair(check.route.peer, copy.arrived_stamp), &check);
      keep_polling();
      return false;
    }
  }
  return go_ahead(check);
}

bool copy_checker::go_ahead(check_node& confirmed) {
  checked_copy& copy = *confirmed.copy;
  const int owner = confirmed.route.peer;
  if (confirmed.is_unseen && copy.is_freed) {
    fatal(located_on_rank(fmt::format(
        "the copy of \"{}\" was evicted to keep the budget, and its owner, rank {}, has shut down "
        "without inserting the task that reads it again; insert that there too, or raise the budget",
        confirmed.target->name, owner)));
  }
  std::optional<copy_notice> answer;
  if (evicts_ && copy.arrived_stamp != 0 && !confirmed.is_unseen) {
    const std::lock_guard held(all_copies().lock);
    held_copy& state = all_copies().ledger.at(copy.arrived_stamp);
    answer = state.answer();
    tell(owner, answer);
    tell(owner, state.release());
  }
  receives_.release(confirmed.place);
  confirmed.done = {};  // For the program, the value has not travelled.
  if (!std::exchange(copy.is_freed, false) || !answer) return true;
  confirmed.route = channel_of_copy(owner, answer->stamp);
  confirmed.number = answer->reads;
  confirmed.stamp_to = nullptr;
  port_->carrier().submit(confirmed);
  return confirmed.transfer::start(*confirmed.turn, nullptr);
}

void copy_checker::renew(check_node& stale) {
  engine& runtime = port_->runtime();
  const bool was_freed = stale.copy->is_freed;
  tell(stale.route.peer, stale.copy->end());
  if (was_freed) {
    receives_.release(stale.place, &stale);
    stale.transfer::start(*stale.turn, nullptr);
    return;
  }
  static constexpr operation_type type = describe_c_transfer<renewal>(true);
  const std::vector<task> earlier = tasks_of(runtime, stale.copy->readers);
  // The check holds the receive's place in the handle's order.
  const use what{stale.target, loosened(mode::write)};
  renewal made{{std::move(static_cast<transfer&>(stale)), std::exchange(stale.done, {})}, stale.turn};
  const linked_node linked = runtime.submissions().link(
      {label("receive", nowhere), &type, &made, {&what, 1}, 0, {}, earlier.data(), earlier.size()}, 0);
  receives_.release(stale.place, &operation_of<renewal>(linked.self));
  runtime.flow().launch(linked);
}

bool copy_checker::start(hold_node& held) {
  const int reader = held.route.peer;
  const auto stamp = static_cast<std::uint64_t>(held.route.tag);
  {
    const std::lock_guard looking(all_copies().lock);
    const hold_key key(reader, stamp, held.number);
    if (const auto answer = early_answers_.extract(key)) {
      held.is_evicted = answer.mapped();
    } else if (const peer_state& peer = state_of_peer(reader);
               !peer.never_evicts && stamp > peer.read_all_to) {
      holds_.emplace(key, &held);
      keep_polling();
      return false;
    }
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
  const std::lock_guard held(all_copies().lock);
  if (notice.what < copy_notice::kind::read_again) return hear_of_policy(peer, notice);
  if (notice.what == copy_notice::kind::read_again || notice.what == copy_notice::kind::pushed) {
    const std::optional<copy_notice> release = all_copies().ledger.hear(notice);
    if (evicts_) tell(peer, release);
    const auto waiting = checks_.find({peer, notice.stamp});
    if (waiting != checks_.end() && all_copies().ledger.at(notice.stamp).is_confirmed())
      confirmed_.push_back(checks_.extract(waiting).mapped());
    return;
  }
  const hold_key key(peer, notice.stamp, notice.reads);
  const bool is_evicted = notice.what == copy_notice::kind::evicted;
  if (const auto waiting = holds_.extract(key)) {
    waiting.mapped()->is_evicted = is_evicted;
    answered_.push_back(waiting.mapped());
  } else {
    early_answers_.emplace(key, is_evicted);
  }
}

void copy_checker::hear_of_policy(int peer, const copy_notice& notice) {
  using enum copy_notice::kind;
  peer_state& state = state_of_peer(peer);
  if (notice.what == asks_policy) {
    state.asked_with = notice.stamp;
    if (!evicts_) tell(peer, copy_notice{never_evicts, notice.stamp});
    if (has_read_all_) tell(peer, copy_notice{read_all, notice.stamp});
    // A strict budget has no room for a value before its receive is ready.
    if (port_->carrier().starts_trees() && !port_->runtime().host().is_strict())
      tell(peer, copy_notice{copy_notice::kind::relays, notice.stamp});
    return;
  }
  if (notice.what == gave_all) {
    state.gave_all_to = notice.stamp;
    return;
  }
  if (notice.stamp != state.first_serial) return;  // It answers an earlier session.
  if (notice.what == copy_notice::kind::relays) {
    state.relays = true;
    return;
  }
  if (notice.what == never_evicts) state.never_evicts = true;
  state.read_all_to = given_copy(state.last_serial, read_kind::fetch).stamp();
  const auto first = holds_.lower_bound({peer, 0, 0});
  const auto last = holds_.lower_bound({peer + 1, 0, 0});
  for (auto each = first; each != last; ++each) answered_.push_back(each->second);
  holds_.erase(first, last);
}

std::vector<copy_checker::check_node*> copy_checker::search() {
  std::vector<check_node*> stale;
  const std::lock_guard in_mpi(mpi_lock());
  if (is_paused()) return stale;
  const std::lock_guard held(all_copies().lock);
  auto at = checks_.lower_bound(next_searched_);
  for (std::size_t left = checks_in_a_search; left != 0 && at != checks_.end(); --left) {
    const auto [owner, stamp] = at->first;
    check_node& check = *at->second;
    const bool is_last_word = stamp <= state_of_peer(owner).gave_all_to;
    const std::optional<std::uint64_t> next = receives_.next_stamp(check.place, is_last_word);
    const bool is_stale = next && *next != 0 && *next != stamp;
    if (!is_stale && !(next && is_last_word)) {
      ++at;
      continue;
    }
    check.is_unseen = !is_stale;
    (is_stale ? stale : confirmed_).push_back(&check);
    at = checks_.erase(at);
  }
  next_searched_ = at != checks_.end() ? at->first : decltype(next_searched_){};
  return stale;
}

bool copy_checker::after_poll() {
  if (!has_waiting_.load(std::memory_order_relaxed)) return false;
  std::vector<check_node*> stale;
  if (++polls_ % polls_between_searches == 0) stale = search();
  std::unique_lock held(all_copies().lock);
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
  const std::lock_guard held(all_copies().lock);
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
  const std::lock_guard held(all_copies().lock);
  for (const auto& [key, check] : checks_) peers.push_back(key.first);
  for (const auto& [key, hold] : holds_) peers.push_back(hold->route.peer);
}

}  // namespace sidus::detail::capi
