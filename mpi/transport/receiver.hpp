#pragma once

// Matches the messages that come with their receives, and delivers them.
//
// A receive from any source waits in a queue for its tag until some peer's next message with that tag has
// come, and then becomes an ordinary receive from that peer. Later receives with the tag queue behind it, so
// that, as in MPI, a message goes to the earliest receive that fits.
//
// A check guards a read of a copy (reuse_ledger.hpp), and is posted like a receive: if a message meets it,
// the reader has skipped a write. The value then replaces the copy once the earlier readers have ended. Until
// the next write that both ranks submit, later checks find that the owner means another copy, and so also
// wait for the earlier readers, one of which has had it replaced.

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "transport/bulk_receiver.hpp"
#include "transport/sender.hpp"

namespace sidus::detail {

class SIDUS_INTERNAL receiver {
 public:
  /// `relays` passes on the messages that have hops.
  receiver(engine& runtime, int ranks, const transport_options& options, handle_access& handles,
           staging_area& staging, bulk_receiver& bulk, sender& relays, reuse_ledger& reuses,
           completions& ended)
      : runtime_(runtime),
        ranks_(ranks),
        options_(options),
        handles_(handles),
        staging_(staging),
        bulk_(bulk),
        relays_(relays),
        reuses_(reuses),
        ended_(ended) {}

  void note_submitted(transfer& receive);
  void note_ready(transfer& receive);
  /// Ends a check that is ready, or has it wait for the owner's notice.
  void resolve_check(transfer& check);
  /// Takes a record that has a value, a failure or an offer.
  void accept(int peer, parsed_record&& arrived);
  /// Takes an offer whose chunks have all arrived.
  void accept_filled(const std::shared_ptr<message>& filled);
  /// Fails the receives whose turn has come, and that have no message.
  void fail_waiting(bool only_inferred);

  /// The stamp of the message that the channel's next receive would get, if that has come.
  [[nodiscard]] std::optional<std::uint64_t> next_stamp(const channel& from) const;
  /// The receives whose turn has come, and that have no message.
  [[nodiscard]] std::vector<const transfer*> waiting() const;
  /// An error's text for each.
  [[nodiscard]] std::vector<std::string> unmatched_messages(bool only_inferred) const;
  void report_stall(stall_report& report) const;

 private:
  void post(transfer& receive);
  /// The receive has met a `forwarded` record, and has its stamp. It is posted again, for the value.
  void follow_tree(transfer& receive);
  /// Returns false if the receive may go straight to the matcher.
  [[nodiscard]] bool enqueue(transfer& receive);
  /// A message has come that no receive in the matcher has taken.
  void match_queued(channel from);
  void deliver_if_possible(transfer& receive);
  void deliver(transfer& receive, record::kind what, std::span<const std::byte> payload);
  /// A message has met the check.
  void note_stale_copy(transfer& check);
  void trace_arrival(int peer, const record& header, const transfer* receive);

  engine& runtime_;
  const int ranks_;
  const transport_options& options_;
  handle_access& handles_;
  staging_area& staging_;
  bulk_receiver& bulk_;
  sender& relays_;
  reuse_ledger& reuses_;
  completions& ended_;

  matcher<transfer*, std::shared_ptr<message>> matcher_;
  /// By space and tag: receives from any source, and those behind them.
  std::map<std::pair<std::uint64_t, std::int64_t>, std::deque<transfer*>> queued_;
  std::uint64_t arrivals_ = 0;
};

}  // namespace sidus::detail
