// The transport's part in stall reports: what it is waiting for, and its word to waiting peers that this rank
// is busy.
//
// A long task is no stall, on whichever rank it runs. So a rank that owes a peer a message tells it, a few
// times in each timeout, how long ago it last knew of any activity. The peer counts that as its own, and
// passes it on. Since the age travels, ranks that only wait for each other keep nobody quiet.

#include <fmt/core.h>

#include <algorithm>

#include "base/diagnostics.hpp"
#include "net/mpi_lifetime.hpp"
#include "transport/transport.hpp"

namespace sidus::detail {
namespace {

constexpr int words_in_a_timeout = 4;
constexpr std::size_t strays_named = 3;
/// The lock's holder may be stuck in MPI.
constexpr std::chrono::seconds lock_patience{1};

using stray_list = std::vector<std::pair<channel, const message*>>;

std::string describe_stray(const channel& route, const message& kept) {
  return fmt::format("\"{}\" from rank {}{}", kept.name, route.peer, describe_tag(route));
}

bool comes_before(const channel& left, const channel& right) {
  return std::tie(left.peer, left.space, left.tag) < std::tie(right.peer, right.space, right.tag);
}

/// The messages that may have been meant for a receive: those of its peer. `strays` is sorted.
std::string near_misses(const channel& wanted, const stray_list& strays) {
  const auto of_peer =
      std::ranges::equal_range(strays, wanted.peer, {}, [](const auto& stray) { return stray.first.peer; });
  std::string text;
  for (std::size_t count = 0; const auto& [route, kept] : of_peer) {
    if (count++ == strays_named) return text + " and more";
    text += fmt::format("{} {}", text.empty() ? "; what came instead is" : ",", describe_stray(route, *kept));
  }
  return text;
}

void blame(stall_report& report, const transfer& held, std::string_view reason) {
  report.cause(ref_to(*held.self),
               fmt::format("{}{} {}", held.describe(), describe_site(held.self->where), reason));
}

}  // namespace

std::string transfer::describe() const {
  return fmt::format(
      "the {} of \"{}\" {} {}{}", sending ? "send" : "receive", target->name, sending ? "to" : "from",
      route.peer == any_source ? "any rank" : fmt::format("rank {}", route.peer), describe_tag(route));
}

std::vector<const transfer*> transport::waiting_receives() {
  std::vector<const transfer*> receives;
  for (const auto& [position, receive] : matcher_.unmatched_receives()) receives.push_back(receive);
  for (const auto& [tag, queue] : queued_receives_)
    receives.insert(receives.end(), queue.begin(), queue.end());
  std::erase_if(receives, [](const transfer* each) { return !each->ready; });
  return receives;
}

void transport::report_stall(stall_report& report) {
  std::unique_lock held(mpi_lock(), std::defer_lock);
  for (const clock::time_point began = clock::now(); !held.try_lock(); std::this_thread::yield()) {
    if (clock::now() - began > lock_patience)
      return report.note("another thread does not come back from MPI");
  }
  if (is_paused()) report.note("a scoped_pause is held, so no message moves");
  if (!options_.background && has_notes_.load())
    report.note("messages move only while the thread that started MPI is in a Sidus call");
  if (active() && !has_open_work()) report.note("messages have left, but a peer has yet to take them");

  stray_list strays;
  for (const auto& [position, kept] : matcher_.unmatched_messages())
    strays.emplace_back(position.first, kept.get());
  std::ranges::sort(strays, comes_before, &stray_list::value_type::first);
  for (const auto& [route, kept] : strays)
    report.note(describe_stray(route, *kept) + " has arrived, but no receive is posted for it");

  // One that is not ready is behind some other cause.
  std::vector<const transfer*> receives = waiting_receives();
  std::ranges::sort(receives, comes_before, &transfer::route);
  for (const transfer* receive : receives) {
    blame(report, *receive,
          fmt::format("has no message{}{}", near_misses(receive->route, strays),
                      receive->route.inferred()
                          ? "; if the ranks submit different tasks, SIDUS_CHECK=1 may say where"
                          : ""));
  }
  report_bulk(report);
}

void transport::report_bulk(stall_report& report) const {
  const auto how_far = [](const flow& moving) {
    return fmt::format("has stopped after {} of {} bytes; rank {} is not polling", moving.done, moving.bytes,
                       moving.peer);
  };
  for (const auto& [number, offer] : offered_) {
    if (offer.send == nullptr) continue;
    blame(report, *offer.send,
          offer.send->synchronous ? "is synchronous, and that rank has no receive ready for it"
                                  : "waits for that rank to poll, and to have a receive or room for it");
  }
  for (const transfer* send : held_sends()) {
    blame(report, *send,
          send->reuses ? "waits for that rank to submit a task that reads its copy"
                       : "waits for that rank to poll");
  }
  for (const outflow& moving : outflows_) {
    if (moving.send != nullptr) blame(report, *moving.send, how_far(moving));
  }
  for (const auto& moving : inflows_) {
    if (moving->receive != nullptr && moving->receive->ready)
      blame(report, *moving->receive, how_far(*moving));
  }
}

transport_outlook transport::outlook() {
  transport_outlook seen{.polls = polls_};
  seen.moves_by_itself = has_notes_.load() || giving_up_ || is_moving_bulk() || !coming_home_.empty() ||
                         !waiting_.empty() || !held_.empty() || reuses_.has_notices();
  if (seen.moves_by_itself) return seen;
  seen.may_reply = std::ranges::any_of(unready_sends_, [](std::uint32_t count) { return count != 0; });
  std::set<int> awaited;
  for (const transfer* receive : waiting_receives()) {
    seen.has_waiting_receives = true;
    seen.may_reply = seen.may_reply || receive->self->type->callback != nullptr;
    awaited.insert(receive->route.peer);
  }
  for (const auto& [number, offer] : offered_) awaited.insert(offer.peer);
  for (const transfer* send : held_sends()) awaited.insert(send->route.peer);
  seen.awaited.assign(awaited.begin(), awaited.end());
  return seen;
}

void transport::tell_peers_if_busy() {
  stall_watch& stalls = runtime_.stalls();
  const clock::time_point now = clock::now();
  if (stalls.timeout() == clock::duration::zero() ||
      now - told_peers_at_ < stalls.timeout() / words_in_a_timeout)
    return;
  told_peers_at_ = now;
  const clock::duration age = std::max(now - stalls.last_activity(now), clock::duration::zero());
  if (age >= stalls.timeout()) return;

  // The word always goes before a record that this rank owes, so closing has none to wait for.
  std::set<int> waiting;
  for (std::size_t peer = 0; peer != unready_sends_.size(); ++peer) {
    if (unready_sends_[peer] != 0) waiting.insert(static_cast<int>(peer));
  }
  for (const auto& [offered, owner] : ungranted_) {
    if (offered->receive != nullptr) waiting.insert(offered->peer);
  }
  const auto age_ns = static_cast<std::uint64_t>(nanoseconds(age).count());
  for (const int peer : waiting)
    (void)add_record(peer, {.what = record::kind::busy, .origin = options_.rank, .number = age_ns}, {}, {},
                     0);
}

void transport::note_busy_peer(const record& word) {
  stall_watch& stalls = runtime_.stalls();
  if (std::cmp_less(word.number, nanoseconds(stalls.timeout()).count()))
    stalls.note_activity(clock::now() - nanoseconds(word.number));
}

}  // namespace sidus::detail
