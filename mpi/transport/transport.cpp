#include "transport/transport.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include "base/diagnostics.hpp"
#include "net/mpi_lifetime.hpp"

namespace sidus::detail {
namespace {

/// Reading the clock at every poll would slow a hop.
constexpr unsigned polls_between_clocks = 32;
/// The holder of `mpi_lock` may be stuck in MPI.
constexpr std::chrono::seconds lock_patience{1};

}  // namespace

transport::transport(engine& runtime, std::unique_ptr<network> line, int ranks,
                     const transport_options& options)
    : inbox_(runtime, options),
      runtime_(runtime),
      ranks_(ranks),
      options_(options),
      listening_(options.listens),
      line_(std::move(line)),
      records_(*line_),
      routes_(runtime, ranks, options, *line_, records_),
      ended_(runtime, inbox_),
      handles_(runtime),
      staging_(runtime),
      grants_(records_, staging_, runtime.host(), ranks),
      bulk_out_(runtime, options.limits, routes_, records_, handles_, ended_),
      sender_(runtime, ranks, options_, records_, handles_, bulk_out_, ended_),
      bulk_in_(runtime, options.limits, routes_, records_, handles_, staging_,
               [this](const message& offered) { return may_be_in_deadlock(offered); }),
      receiver_(runtime, ranks, options_, handles_, staging_, bulk_in_, sender_, reuses_, ended_),
      notices_(reuses_, records_),
      tags_(records_, reuses_, notices_),
      heartbeat_(runtime.stalls(), records_, options.rank) {
  if (options.listens) runtime.polled().listen(true);
}

void transport::wind_down() {
  records_.wind_down();
  if (listening_.exchange(false)) runtime_.polled().listen(false);
}

std::shared_ptr<reuse> transport::declare(const channel& route, reuse& read) {
  std::shared_ptr<reuse> listed = reuses_.declare(route, read);
  if (read.told != copy_state::unknown) inbox_.activate(0);
  return listed;
}

bool transport::poll() {
  if (!active() && !listening_.load(std::memory_order_relaxed)) return false;
  std::unique_lock in_mpi(mpi_lock());
  // A closing cluster that has been seen at rest must start nothing more.
  if (is_paused() || handles_.is_in_program() || (records_.is_winding_down() && !active())) return false;
  bool moved = false;
  bool has_more = false;
  routes_.through_network().in_context([&] {
    moved = exchange_messages();
    // No transfer stands for notices, a relay's work, or a value that is coming unasked into staging.
    has_more =
        line_->reap() || reuses_.has_notices() ||
        (listening_.load(std::memory_order_relaxed) && has_bulk()) ||
        (records_.is_winding_down() && is_moving_bulk()) ||
        ((bulk_in_.is_moving() || bulk_in_.is_deferring()) && options_.background && !options_.takes_turns);
  });
  in_mpi.unlock();

  const std::size_t ended = ended_.listed().size();
  if (has_more && options_.takes_turns && std::cmp_equal(inbox_.open(), ended)) return moved;
  if (ended != 0) ended_.complete_all();
  if (!has_more) {
    inbox_.rest_if_idle(reuses_);
  } else if (!active()) {
    inbox_.activate(0);
  }
  return moved || ended != 0;
}

bool transport::exchange_messages() {
  const std::size_t ended_before = ended_.listed().size();
  const std::uint64_t departed = sender_.departures();
  bool moved = read_notes();
  // Notices ride with values. Without a background, nobody may poll again for long.
  notices_.send(sender_.departures() != departed || !options_.background);
  if (++polls_ % polls_between_clocks == 0) tell_peers_if_busy();
  line_->flush();
  if (const auto arrived = line_->receive()) {
    read_batch(*arrived);
    if (std::exchange(has_heard_, false)) read_notes();  // An answer leaves before any transfer ends.
    moved = true;
  }
  if (const auto only_inferred = std::exchange(giving_up_, std::nullopt)) fail_waiting(*only_inferred);
  sender_.retry();
  moved = move_bulk() || moved;
  grants_.renew();
  line_->flush();
  for (const auto& [over, why] : ended_.listed().subspan(ended_before)) {
    if (is_named_by_tag(over->route)) tags_.note_end(*over);
  }
  return moved;
}

bool transport::read_notes() {
  if (!inbox_.has_notes()) return false;
  transfer_inbox::notice_lists untold;
  inbox_.take(reading_, untold);
  if (is_silent_) untold.clear();
  for (const auto& [peer, notices] : untold)
    records_.add_list<peer_notice>(peer, record::kind::notices, notices);
  std::erase_if(reading_,
                [&](transfer_note each) { return is_named_by_tag(each.about->route) && !tags_.admit(each); });
  // Sends are announced last, so that each finds all the others of its value.
  for (const auto [about, ready] : reading_) {
    if (!about->sending) {
      ready ? receiver_.note_ready(*about) : receiver_.note_submitted(*about);
    } else if (!ready) {
      sender_.join_group(*about);
    }
  }
  for (const auto [about, ready] : reading_) {
    if (about->sending) ready ? sender_.note_ready(*about) : sender_.note_submitted(*about);
  }
  reading_.clear();
  return true;
}

void transport::read_batch(const network::batch& arrived) try {
  const int peer = arrived.peer;
  for (std::span<const std::byte> rest = arrived.records; !rest.empty();) {
    parsed_record next = take_record(rest, ranks_);
    switch (next.header.what) {
      using enum record::kind;
      case grant: bulk_out_.note_grant(peer, next.header); break;
      case verdict: bulk_in_.note_verdict(peer, next.header, next.payload); break;
      case location:
      case piece: bulk_in_.note_chunk(peer, next.header, next.payload); break;
      case taken: bulk_out_.note_taken(peer, next.header); break;
      case busy: heartbeat_.hear(next.header); break;
      case decline: sender_.note_decline(peer, next.header); break;
      case credit_request: grants_.note_request(peer, next.header.number); break;
      case credit: sender_.note_credit(peer, next.header.number); break;
      case reuses:
        for (transfer* each : notices_.hear(peer, next.payload))
          each->sending ? sender_.resolve_reuse(*each) : receiver_.resolve_check(*each);
        break;
      case notices:
        has_heard_ = true;
        for (const peer_notice& each : entries_of<peer_notice>(next.payload)) {
          if (listener_) listener_(peer, each);
        }
        break;
      case forget: tags_.note_proposal(peer, next.payload); break;
      case forgotten: inbox_.put_back(tags_.note_forgotten(peer, next.header.number)); break;
      default: receiver_.accept(peer, std::move(next));
    }
  }
} catch (const error& reason) {
  throw error(fmt::format("a message from rank {} is damaged, or comes from another version of Sidus: {}",
                          arrived.peer, reason.what()));
}

bool transport::move_bulk() {
  bulk_in_.grant_offers();
  if (!is_moving_bulk()) return sender_.is_coming_home();
  const int top_priority = std::max(bulk_out_.top_priority(), bulk_in_.top_priority());
  bulk_out_.pump(top_priority);
  for (const std::shared_ptr<message>& filled : bulk_in_.pump(top_priority)) receiver_.accept_filled(filled);
  // Bulk moves only while both sides keep polling, so that counts as progress.
  return true;
}

void transport::fail_waiting(bool only_inferred) {
  receiver_.fail_waiting(only_inferred);
  for (transfer* send : reuses_.waiting_sends()) ended_.add(*send);
  bulk_in_.give_up_waiting(only_inferred);
}

void transport::tell_peers_if_busy() {
  const std::optional<nanoseconds> age = heartbeat_.take_turn();
  if (!age || is_silent_) return;
  std::set<int> owed = sender_.peers_owed();
  bulk_in_.list_owed(owed);
  heartbeat_.tell(owed, *age);
}

bool transport::may_be_in_deadlock(const message& offered) const {
  // Inferred transfers follow one order on all ranks, in which the oldest can always go.
  if (offered.is_inferred()) return false;
  return sender_.waits_for_peers() || std::ranges::any_of(receiver_.waiting(), [&](const transfer* each) {
           return each->route.peer == offered.peer;
         });
}

std::vector<const transfer*> transport::held_sends() const {
  const std::vector<transfer*> reused = reuses_.waiting_sends();
  std::vector<const transfer*> sends(reused.begin(), reused.end());
  sender_.list_held(sends);
  tags_.list_held(sends);
  return sends;
}

transport_outlook transport::outlook() const {
  transport_outlook seen{.polls = polls_};
  seen.moves_by_itself = handles_.is_in_program() || inbox_.has_notes() || giving_up_ || is_moving_bulk() ||
                         sender_.is_coming_home() || sender_.has_held() || bulk_in_.has_waiting() ||
                         reuses_.has_notices();
  if (seen.moves_by_itself) return seen;
  seen.may_reply = !sender_.peers_owed().empty();
  std::set<int> awaited;
  for (const transfer* receive : receiver_.waiting()) {
    seen.has_waiting_receives = true;
    seen.may_reply = seen.may_reply || receive->self->type->callback != nullptr;
    awaited.insert(receive->route.peer);
  }
  bulk_out_.list_awaited(awaited);
  for (const transfer* send : held_sends()) awaited.insert(send->route.peer);
  seen.awaited.assign(awaited.begin(), awaited.end());
  return seen;
}

void transport::report_stall(stall_report& report) const {
  std::unique_lock held(mpi_lock(), std::defer_lock);
  for (const clock::time_point began = clock::now(); !held.try_lock(); std::this_thread::yield()) {
    if (clock::now() - began > lock_patience)
      return report.note("another thread does not come back from MPI");
  }
  if (handles_.is_in_program())
    return report.note("no message moves while a handle is being allocated, packed or unpacked for one");
  if (is_paused()) report.note("a scoped_pause is held, so no message moves");
  if (!options_.background && inbox_.has_notes())
    report.note("messages move only while the thread that started MPI is in a Sidus call");
  if (active() && !has_open_work()) report.note("messages have left, but a peer has yet to take them");

  receiver_.report_stall(report);
  bulk_out_.report_stall(report);
  for (const transfer* send : held_sends()) {
    send->blame(report, send->reuses ? "waits for that rank to submit a task that reads its copy"
                                     : "waits for that rank to poll");
  }
  bulk_in_.report_stall(report);
}

}  // namespace sidus::detail
